/* What a client of `serve` sends: HTTP/2 frames, gRPC's framing and the requests inside. */
#include "serve/grpc.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "serve/request.h"

/* A valid request stays with the service, so that the ways to cancel one are reached. */
static void on_call(void *context, struct grpc_call *call, const char *method, struct text message)
{
    (void)context;
    CLEANUP(request_free) struct request request = {0};
    bool terminates = text_ends(text_of(method), "e/Terminate");
    struct error *error = terminates ? request_parse_terminate(message, &request.session)
                                     : request_parse(message, SECOND, &request);
    if (error)
        grpc_refuse(call, GRPC_INVALID_ARGUMENT, error);
    else if (terminates)
        grpc_answer(call, &(struct reply){0});
}

static void on_cancel(void *context, struct grpc_call *call)
{
    (void)context, (void)call;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct grpc_service service = {on_call, on_cancel};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        abort();
    AUTO_CLOSE int client = ends[0];
    struct connection *connection = connection_create(ends[1], &service);
    bool open = true;
    for (size_t done = 0, part; open && done < size; done += part) {
        part = MIN(size - done, 100);
        open = send(client, data + done, part, MSG_NOSIGNAL) > 0 && connection_serve(connection);
    }
    if (open)
        connection_dismiss(connection, "the input has ended");
    connection_destroy(connection);
    return 0;
}
