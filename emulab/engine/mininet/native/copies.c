/* Frames that the switch has copied out: for a capture, or to wait out their path's delay. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "workings.h"

#define LOOPBACK_IFINDEX 1

void capture_frame(struct pump *pump, const struct event *record) {
  struct outlet *outlet = &pump->outlets[record->id];
  ssize_t size = sizeof *record + record->value;
  if (!outlet->capture_room) {
    pump->uncaptured++;
    return;
  }
  outlet->capture_room--;
  if (write(outlet->capture_file, record, size) != size)
    fail(pump, ENOSPC);
}

void hold_frame(struct pump *pump, const struct event *record) {
  struct event event = *record;
  struct roce *frame = calloc(1, max64(event.value, sizeof *frame));
  if (!frame) {
    fail(pump, ENOMEM);
    return;
  }
  memcpy(frame, record + 1, event.value);
  /* A short frame gathers less delay than a long one, but must not overtake it. */
  int64_t *latest = &pump->workings->ports[event.id].held_until[NET32(frame->ip.src) % SOURCE_SLOTS];
  event.at = *latest = max64(*latest, event.at);
  event.detail = (intptr_t)frame;
  agenda_add(pump, event);
}

/* It enters by the host's loopback, so that tcpdump on the NIC does not see it a second time. */
void release_frame(struct pump *pump, struct event event, int64_t now) {
  struct ethernet *frame = (struct ethernet *)(intptr_t)event.detail;
  memset(frame->dst, 0, sizeof frame->dst); /* the loopback's own address */
  event.at = catch_up(pump->lab, event.at, now, LAG_PORT);
  transmit(pump, event.id, pump->outlets[event.id].packet_socket, LOOPBACK_IFINDEX, frame,
           event.value, event.at);
  free(frame);
  if (pump->tell_held)
    tell_python(pump, event);
}
