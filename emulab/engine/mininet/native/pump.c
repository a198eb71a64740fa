/* The pump's loop: reads the switch's events, keeps appointments, and sleeps or skips between. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>

#include <linux/bpf.h>
#include <linux/if_packet.h>

#include "workings.h"

#define ELASTIC_NAP_WALL_NS 30000

int64_t wall_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000ll + time.tv_nsec;
}

/* As in the switch, but the switch may interrupt this one. Its reading is then the newer. */
static int64_t clock_now(struct lab *lab) {
  if (lab->is_elastic)
    return lab->seen;
  int64_t seen = __atomic_load_n(&lab->seen, __ATOMIC_ACQUIRE);
  int64_t dilated = clock_dilated(lab, wall_ns());
  int64_t reading = dilated + __atomic_load_n(&lab->offset, __ATOMIC_ACQUIRE);
  int64_t now = clock_after_stall(lab, seen, reading);
  if (!__atomic_compare_exchange_n(&lab->seen, &seen, now, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
    return seen;
  if (now != reading)
    clock_hold(lab, dilated, reading, now);
  return now;
}

void fail(struct pump *pump, int error) {
  if (!pump->error)
    pump->error = error;
}

void tell_python(struct pump *pump, struct event event) {
  pump->outbox[pump->outbox_count++] = event;
}

/* What leaves the port meanwhile, be it this frame or the kernel's answer to it, leaves at `at`. */
void transmit(struct pump *pump, uint32_t port, int socket, int ifindex, const void *frame,
              size_t size, int64_t at) {
  struct sockaddr_ll to = {.sll_family = AF_PACKET,
                           .sll_protocol = ((const struct ethernet *)frame)->type,
                           .sll_ifindex = ifindex};
  if (socket == pump->outlets[port].packet_socket)
    pump->workings->stirred = &pump->ports[port];
  pump->ports[port].posted_at = max64(at, 1);
  if (sendto(socket, frame, size, MSG_DONTWAIT, (struct sockaddr *)&to, sizeof to) < 0)
    fail(pump, errno);
  pump->ports[port].posted_at = 0;
}

static void take_event(struct pump *pump, const struct event *record, int64_t now) {
  struct event event = *record;
  if (event.kind == EVENT_CAPTURED) {
    capture_frame(pump, record);
  } else if (event.kind == EVENT_HELD) {
    hold_frame(pump, record);
  } else if (event.kind == EVENT_PAUSE || event.kind == EVENT_RESUME) {
    gate_schedule(pump, event, now);
  } else if (event.kind == EVENT_DRY) {
    meter_schedule(pump, event);
  } else if (event.kind == EVENT_CREDIT) {
    agenda_add(pump, event);
  } else if (event.kind == EVENT_DELIVERED) {
    tell_python(pump, event);
  } else {
    /* Links carry packets at once. The delay of both ways is applied here, in one lump. */
    event.at += pump->senders[event.id].round_trip;
    agenda_add(pump, event);
  }
}

static void read_ring(struct pump *pump, int64_t now) {
  uint64_t at = *pump->ring_consumer;
  while (pump->outbox_count < OUTBOX && at < __atomic_load_n(pump->ring_producer, __ATOMIC_ACQUIRE)) {
    uint8_t *record = pump->ring_data + at % pump->ring_bytes;
    uint32_t size = __atomic_load_n((uint32_t *)record, __ATOMIC_ACQUIRE);
    if (size & BPF_RINGBUF_BUSY_BIT)
      break;
    take_event(pump, (struct event *)(record + BPF_RINGBUF_HDR_SZ), now);
    at += BPF_RINGBUF_HDR_SZ + size; /* every size is a multiple of 8 */
    __atomic_store_n(pump->ring_consumer, at, __ATOMIC_RELEASE);
  }
}

static void keep_appointment(struct pump *pump, struct event event, int64_t now) {
  switch (event.kind) {
  case EVENT_SEND:
    nic_serve(pump, event, now);
    break;
  case EVENT_DRY:
    meter_grant(pump, event, now);
    break;
  case EVENT_CREDIT:
    gate_credit(pump, event, now);
    break;
  case EVENT_PAUSE:
  case EVENT_RESUME:
    gate_move(pump, event, now);
    break;
  case EVENT_ACK:
  case EVENT_NAK:
    requester_answered(pump, event);
    break;
  case EVENT_TIMEOUT:
    requester_check_timer(pump, event);
    break;
  case EVENT_HELD:
    release_frame(pump, event, now);
    break;
  case EVENT_CNP:
    pump->senders[event.id].cnps++;
    tell_python(pump, event);
    break;
  }
}

static int ring_is_read(const struct pump *pump) {
  return *pump->ring_consumer == __atomic_load_n(pump->ring_producer, __ATOMIC_ACQUIRE);
}

int pump_is_empty(struct pump *pump) {
  /* In this order, since the last packet may have raised an event since the ring was read. */
  return !slow_path_is_busy(pump) && !__atomic_load_n(&pump->lab->queued, __ATOMIC_ACQUIRE) &&
         ring_is_read(pump);
}

static void nap(int64_t wall_ns) { nanosleep(&(struct timespec){.tv_nsec = wall_ns}, NULL); }

/* Get from `now` towards `next` at the wall clock's pace. */
static void pass_time(struct pump *pump, int64_t now, int64_t next) {
  const struct agenda *agenda = &pump->workings->agenda;
  /* Shorter gaps are waited out, because HTB regains its burst only in wall time. */
  if (next - now > pump->lab->burst && pump->may_skip && pump_is_empty(pump)) {
    ADD(pump->lab->offset, next - now);
    __atomic_store_n(&pump->lab->seen, next, __ATOMIC_RELEASE);
    pump->skipped += next - now;
    return;
  }
  /* A real program reads the wall clock, so its frames cannot wait for the next beat. */
  int64_t beat = pump->beat_wall_ns;
  if (agenda->count && agenda->items[0].event.kind == EVENT_HELD)
    beat = min64(beat, min64(next - now, 1000 * beat) * pump->lab->dilation / 1000);
  nap(beat);
}

/* Move the elastic clock to `next`, unless something must be waited for. Return whether it was. */
static int stretch_to(struct pump *pump, int64_t next) {
  struct lab *lab = pump->lab;
  if (pump->must_wait || packets_are_moving(pump, next)) {
    nap(ELASTIC_NAP_WALL_NS);
    return 0;
  }
  if (!ring_is_read(pump))
    return 0;
  if (next - lab->seen > lab->burst && !lab->queued)
    pump->skipped += next - lab->seen;
  lab->seen = max64(lab->seen, next);
  return 1;
}

int pump_run(struct pump *pump, int64_t until, int64_t budget_wall_ns) {
  struct agenda *agenda = &pump->workings->agenda;
  struct lab *lab = pump->lab;
  int64_t return_wall_ns = wall_ns() + budget_wall_ns;
  pump->outbox_count = 0;
  do {
    int64_t now = clock_now(lab);
    read_ring(pump, now);
    if (pump->error)
      return PUMP_FAILED;
    if (pump->outbox_count)
      return PUMP_EVENTS;
    int64_t next = min64(agenda_next(agenda), until);
    if (lab->is_elastic) {
      if (!stretch_to(pump, next))
        continue;
      now = lab->seen;
    }
    if (next <= now && next == until)
      return PUMP_DUE;
    if (next <= now)
      keep_appointment(pump, agenda_take(agenda), now);
    else if (pump->may_stretch)
      clock_set_free(pump);
    else
      pass_time(pump, now, next);
  } while (pump->outbox_count || wall_ns() < return_wall_ns);
  return PUMP_PAUSED;
}

/* Set the clock to zero. Call it from the thread that will run the pump. */
int pump_start(struct pump *pump) {
  struct workings *workings = pump->workings = calloc(1, sizeof *workings);
  if (!workings)
    return PUMP_FAILED;
  workings->requesters = calloc(pump->sender_count + 1, sizeof *workings->requesters);
  workings->ports = calloc(pump->port_count, sizeof *workings->ports);
  if (!workings->requesters || !workings->ports)
    return PUMP_FAILED;
  for (uint32_t port = 0; port < pump->port_count; port++) {
    workings->ports[port].first_listed = NO_SENDER;
    workings->ports[port].wake_at = NEVER;
  }
  prctl(PR_SET_TIMERSLACK, 1000);
  pump->lab->offset = pump->lab->seen = pump->lab->held = 0;
  for (uint32_t port = 0; port < pump->port_count; port++)
    if (pump->outlets[port].needs_meter)
      meter_start(pump, port);
  if (pump->may_stretch)
    clock_set_free(pump);
  pump->lab->origin_wall_ns = wall_ns();
  return 0;
}

void pump_free(struct pump *pump) {
  struct workings *workings = pump->workings;
  if (!workings)
    return;
  for (uint32_t id = 0; workings->requesters && id < pump->sender_count; id++)
    free(workings->requesters[id].messages);
  free(workings->requesters);
  free(workings->ports);
  for (size_t i = 0; i < workings->agenda.count; i++)
    if (workings->agenda.items[i].event.kind == EVENT_HELD)
      free((void *)(intptr_t)workings->agenda.items[i].event.detail);
  free(workings->agenda.items);
  free(workings);
  pump->workings = NULL;
}
