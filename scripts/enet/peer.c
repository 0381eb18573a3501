/* One player of a small peer-to-peer game on ENet: peer SECONDS INPUT_DELAY_MS FREEZE_AT_SECONDS HOST...
 *
 * Sixty times a second it takes an input, holds it for the input delay, and sends it reliably to every other host. For
 * each input that arrives it appends its age to $LAGLAB_METRICS, through stdio and without flushing, as a game would.
 * From FREEZE_AT_SECONDS on it does nothing, and still exits in good order at the end. */

#include <enet/enet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { PORT = 7777, MAX_PEERS = 16, FIRST_HOST_ARGUMENT = 4 };
static const double TICK_MS = 1000.0 / 60;

/* The hosts of a trial share this clock. */
static double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

/* Each pair has one connection, which the host whose name comes first makes. */
static void connect_to_later_hosts(ENetHost *self, const char *own_name, char **names) {
    for (; *names; names++) {
        ENetAddress address = {.port = PORT};
        if (strcmp(own_name, *names) < 0 && enet_address_set_host(&address, *names) == 0) {
            enet_host_connect(self, &address, 1, 0);
        }
    }
}

static void receive_until(ENetHost *self, double until_ms, FILE *metrics) {
    for (double left_ms; (left_ms = until_ms - now_ms()) > 0;) {
        ENetEvent event;
        if (enet_host_service(self, &event, (enet_uint32)left_ms + 1) > 0 && event.type == ENET_EVENT_TYPE_RECEIVE) {
            double taken_ms;
            memcpy(&taken_ms, event.packet->data, sizeof taken_ms);
            fprintf(metrics, "{\"input_lag_ms\": %.2f}\n", now_ms() - taken_ms);
            enet_packet_destroy(event.packet);
        }
    }
}

int main(int count, char **arguments) {
    const char *own_name = getenv("LAGLAB_HOST"), *metrics_path = getenv("LAGLAB_METRICS");
    if (count <= FIRST_HOST_ARGUMENT || !own_name || !metrics_path || enet_initialize() != 0) {
        fputs("usage, inside a laglab trial: peer SECONDS INPUT_DELAY_MS FREEZE_AT_SECONDS HOST...\n", stderr);
        return 2;
    }

    ENetAddress anywhere = {.host = ENET_HOST_ANY, .port = PORT};
    ENetHost *self = enet_host_create(&anywhere, MAX_PEERS, 1, 0, 0);
    FILE *metrics = fopen(metrics_path, "a");
    if (!self || !metrics) {
        perror("peer");
        return 1;
    }
    connect_to_later_hosts(self, own_name, arguments + FIRST_HOST_ARGUMENT);

    double start_ms = now_ms();
    double end_ms = start_ms + atof(arguments[1]) * 1e3;
    double input_delay_ms = atof(arguments[2]);
    double freeze_ms = start_ms + atof(arguments[3]) * 1e3;

    for (double taken_ms = start_ms; taken_ms < end_ms && taken_ms < freeze_ms; taken_ms += TICK_MS) {
        receive_until(self, taken_ms + input_delay_ms, metrics);
        enet_host_broadcast(self, 0, enet_packet_create(&taken_ms, sizeof taken_ms, ENET_PACKET_FLAG_RELIABLE));
        enet_host_flush(self);
    }

    while (now_ms() < end_ms) {
        usleep(10000);
    }
    return 0;
}
