/* The elastic clock: it moves on as soon as the packets have, and no sooner.
 *
 * HTB's rates follow the wall clock, so they are lifted. Each switch port's meter, a TBF above its
 * HTB, takes their place: it is filled with one grant of bytes whenever the emulated clock reaches
 * the end of the frames that the last grant let through.
 */
#include "workings.h"

#define DELICATE_BURSTS 64
#define MAX_PATIENCE_WALL_NS 100000000
#define MIN_PATIENCE_WALL_NS 1000000

static int has_frames_to_send(const struct port *port) {
  for (int queue = 0; queue < QUEUES; queue++)
    if (__atomic_load_n(&port->queue[queue].bytes, __ATOMIC_ACQUIRE) && !port->queue[queue].closed)
      return 1;
  return 0;
}

static void fill_meter(struct pump *pump, uint32_t id, uint32_t bytes, int64_t now) {
  struct port *port = &pump->ports[id];
  port->is_metered = bytes != UNLIMITED;
  port->allowance = bytes;
  port->is_dry = 0;
  tc_fill_meter(pump, id, bytes);
  if (has_frames_to_send(port))
    tc_kick(pump, id, now);
}

void meter_schedule(struct pump *pump, struct event event) {
  event.at = max64(event.at, pump->ports[event.id].free_at);
  agenda_add(pump, event);
}

/* Frames that leave in clumps would blur a threshold that acts on the byte: the count of pauses
 * can double. They would also add a tenth to the time of a small message. So while buffers overflow,
 * or if such times are reported, a port that has a queue sends one frame at a time. */
static uint32_t grant(const struct pump *pump, uint32_t id, int64_t now) {
  const struct lab *lab = pump->lab;
  int overflows = lab->overflowed_at && now - lab->overflowed_at < DELICATE_BURSTS * lab->burst;
  int64_t bytes = (overflows || pump->times_small_messages) && pump->ports[id].in_classes ? 0 : pump->outlets[id].grant;
  return max64(bytes, lab->largest_frame) + KICK_BYTES;
}

void meter_grant(struct pump *pump, struct event event, int64_t now) {
  if (pump->ports[event.id].is_dry)
    fill_meter(pump, event.id, grant(pump, event.id, now), now);
}

void meter_start(struct pump *pump, uint32_t id) {
  if (!pump->ports[id].is_metered)
    fill_meter(pump, id, grant(pump, id, pump->lab->seen), pump->lab->seen);
}

void pump_reshape(struct pump *pump, uint32_t id) { tc_shape(pump, id, !pump->lab->is_elastic); }

void clock_set_free(struct pump *pump) {
  pump->lab->is_elastic = 1;
  for (uint32_t id = 0; id < pump->port_count; id++) {
    if (!pump->ports[id].is_nic)
      meter_start(pump, id);
    tc_shape(pump, id, 0);
  }
}

void pump_keep_pace(struct pump *pump) {
  struct lab *lab = pump->lab;
  if (!lab->is_elastic)
    return;
  for (uint32_t id = 0; id < pump->port_count; id++) {
    tc_shape(pump, id, 1);
    if (pump->ports[id].is_metered && !pump->outlets[id].needs_meter)
      fill_meter(pump, id, UNLIMITED, lab->seen);
  }
  lab->offset = lab->seen - clock_dilated(lab, wall_ns());
  __atomic_store_n(&lab->is_elastic, 0, __ATOMIC_RELEASE);
}

/* Whether Open vSwitch has a frame that it may still return. Its rules may have dropped it, so the
 * wait ends in time, and sooner with each one in a row that was in vain. */
int slow_path_is_busy(struct pump *pump) {
  const struct lab *lab = pump->lab;
  struct slow_path *own = &pump->workings->slow_path;
  int64_t returned = __atomic_load_n(&lab->slow_returned, __ATOMIC_ACQUIRE);
  int64_t away = lab->slow_sent - returned;
  if (away > own->given_up) {
    if (returned != own->returned || !own->patience_wall_ns)
      own->patience_wall_ns = MAX_PATIENCE_WALL_NS;
    own->returned = returned;
    if (wall_ns() - lab->slow_sent_wall_ns < own->patience_wall_ns)
      return 1;
    own->patience_wall_ns = max64(own->patience_wall_ns / 2, MIN_PATIENCE_WALL_NS);
  }
  own->given_up = away;
  return 0;
}

static int is_sending(const struct port *port) { return !port->is_dry && has_frames_to_send(port); }

/* Whether the clock must wait before it moves on to `next`.
 *
 * As a rule the kernel has carried a frame as far as it can go when `sendto` returns, and a look
 * at the port that it was sent on shows whether it has. Without such news, every port is asked. */
int packets_are_moving(struct pump *pump, int64_t next) {
  struct workings *own = pump->workings;
  if (slow_path_is_busy(pump))
    return 1;
  if (own->stirred) {
    if (is_sending(own->stirred))
      return 1;
    own->stirred = NULL;
    own->settled_at = pump->lab->seen;
  }
  if (next - own->settled_at <= pump->lab->burst)
    return 0;
  for (uint32_t id = 0; pump->lab->queued && id < pump->port_count; id++)
    if (is_sending(&pump->ports[id]))
      return 1;
  own->settled_at = next;
  return 0;
}
