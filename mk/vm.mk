# The test modules in tests/vm, for one of the kernels that scripts/needs/vm.sh has unpacked:
# `make build/vm/6.12/accelerators.ko KERNELS=FOLDER`. Kbuild writes beside the sources, hence a copy.
$(BUILD)/vm/%/accelerators.ko: $(wildcard tests/vm/*) $(KERNELS)/%/ready
	@mkdir -p $(@D)
	cp tests/vm/* $(@D)
	MAKEFLAGS= $(MAKE) -s -C $(KERNELS)/$*/headers M=$(abspath $(@D)) \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules
