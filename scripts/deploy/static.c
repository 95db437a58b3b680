/* Linked into the static binary only. A static glibc still loads the NSS modules that the host's
 * nsswitch.conf names, and crashes in those built for another glibc. So use only the built-in. */
#include <nss.h>

__attribute__((constructor)) static void use_built_in_name_services(void)
{
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("initgroups", "files");
    __nss_configure_lookup("services", "files");
    __nss_configure_lookup("hosts", "files dns");
}
