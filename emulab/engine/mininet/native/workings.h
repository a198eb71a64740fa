/* The pump's private state, shared by its source files. */
#pragma once
#include <stddef.h>

#include "frames.h"
#include "pump.h"

#define LARGEST_FRAME 65536

/* A binary heap of what is to happen. Equal times go by `order`. */
struct agenda {
  struct appointment {
    struct event event;
    uint64_t order;
  } *items;
  size_t count, capacity;
  uint64_t added;
};

struct message {
  int64_t first, packets, bytes;
};

#define MAX_GAPS 64 /* further ones are left to the timeout */
#define SOURCE_SLOTS 256

struct requester {
  struct gap {
    int64_t next, end;
  } gaps[MAX_GAPS]; /* that selective repeat has yet to resend */
  uint32_t gaps_taken, gaps_added;
  struct message *messages; /* those from `oldest` on are not yet acknowledged */
  size_t oldest, current, count, capacity;
  int64_t ready_at, last_at, last_bytes;
  int64_t awaited;  /* the ACK that the timer waits for */
  int64_t deadline; /* or 0 */
  int timer_pending, listed, gave_up;
  uint32_t retries;
  uint16_t ip_id;
  uint32_t next_listed;
};

#define NO_SENDER 0xffffffffu

struct port_workings {
  int64_t gate_at[QUEUES]; /* of the latest pause or resume, which keeps them in order */
  /* For a NIC. */
  uint32_t first_listed; /* senders that may have data, the least recently served first */
  int64_t free_at, wake_at, opened_at[QUEUES];
  int64_t held_until[SOURCE_SLOTS]; /* the latest frame for the host's kernel, by its source */
  double round, tag[QUEUES]; /* start-time fair queueing among the classes */
};

struct workings {
  struct agenda agenda;
  struct requester *requesters;
  struct port_workings *ports;
  const struct port *stirred; /* the port that was last sent on, until it is at rest */
  int64_t settled_at;         /* when the packets were last known to have gone as far as they can */
  struct slow_path {
    int64_t given_up, returned, patience_wall_ns;
  } slow_path;
  uint8_t frame[LARGEST_FRAME];
};

/* pump.c */
int64_t wall_ns(void);
void fail(struct pump *pump, int error);
void tell_python(struct pump *pump, struct event event);
void transmit(struct pump *pump, uint32_t port, int socket, int ifindex, const void *frame,
              size_t size, int64_t at);

/* tc.c */
#define UNLIMITED UINT32_MAX
void tc_fill_gate(struct pump *pump, uint32_t port, uint32_t queue, uint32_t bytes);
void tc_fill_meter(struct pump *pump, uint32_t port, uint32_t bytes);
void tc_shape(struct pump *pump, uint32_t port, int shaped);
void tc_kick(struct pump *pump, uint32_t port, int64_t at);

/* elastic.c */
void clock_set_free(struct pump *pump);
void meter_start(struct pump *pump, uint32_t port);
void meter_schedule(struct pump *pump, struct event event);
void meter_grant(struct pump *pump, struct event event, int64_t now);
int slow_path_is_busy(struct pump *pump);
int packets_are_moving(struct pump *pump, int64_t next);

/* agenda.c */
void agenda_add(struct pump *pump, struct event event);
int64_t agenda_next(const struct agenda *agenda);
struct event agenda_take(struct agenda *agenda);

/* gate.c */
void gate_schedule(struct pump *pump, struct event event, int64_t now);
void gate_credit(struct pump *pump, struct event event, int64_t now);
void gate_move(struct pump *pump, struct event event, int64_t now);

/* nic.c */
void nic_offer(struct pump *pump, uint32_t sender, int64_t at);
void nic_wake(struct pump *pump, uint32_t nic, int64_t at);
void nic_serve(struct pump *pump, struct event event, int64_t now);

/* copies.c */
void capture_frame(struct pump *pump, const struct event *record);
void hold_frame(struct pump *pump, const struct event *record);
void release_frame(struct pump *pump, struct event event, int64_t now);

/* requester.c */
int requester_has_work(const struct pump *pump, uint32_t sender);
int64_t requester_send(struct pump *pump, uint32_t sender, int64_t at);
void requester_answered(struct pump *pump, struct event event);
void requester_check_timer(struct pump *pump, struct event event);
