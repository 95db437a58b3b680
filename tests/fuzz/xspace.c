/* A profile that `report` is given. */
#include "fuzz.h"

#include "report/report.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static FILE *nowhere;
    nowhere = nowhere ? nowhere : fopen("/dev/null", "we");
    AUTO_CLOSE int fd = file_of(data, size);
    CLEANUP(strings_free) string_vec files = {0};
    vec_push(&files, xformat("/proc/self/fd/%d", fd));
    vec_push(&files, xstrdup(files.items[0]));
    struct report_options options = {
        registry_at(report_format, size % registry_count(report_format))->name, .rows = 5,
        .warnings = true};
    error_destroy(size % 5 ? report_print(nowhere, &files, &options)
                           : report_compare(nowhere, &files, &files, &options));
    return 0;
}
