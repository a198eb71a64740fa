/* The pump's private state, shared by its source files. */
#pragma once
#include "clock.h"
#include "internal.h"
#include "pump.h"

enum { EVENT_INJECT = 100 }; /* id: a NIC; detail: its `struct delayed_frame` */

struct pump_port {
  int64_t pfc_at[QUEUES]; /* of the latest pause or resume, which keeps them in order */
  struct scheduler scheduler; /* of a switch's port, where HTB's turns would be too long */
  /* For a NIC. */
  struct delayed_frame *paused_frames[QUEUES];
  int64_t ready_at[QUEUES]; /* when a class was last resumed, or found no room in tc */
  int64_t *held_until;      /* the latest frame for the host's kernel, by the port of its source */
};

struct pump_state {
  struct pump_port *ports;
  const struct lab_port *last_sent; /* the port that was last sent on, until it is at rest */
  int64_t settled_at; /* when the packets were last known to have gone as far as they can */
  int64_t awaited_wall_ns; /* when await_kernel was last called */
  struct slow_path {
    int64_t given_up, returned, patience_wall_ns;
  } slow_path;
  uint8_t frame[LARGEST_FRAME];
};

INLINE struct pump *pump_of(struct core *core) { return (struct pump *)core; }

/* pump.c */
int64_t wall_ns(void);

/* port_io.c */
void transmit(struct pump *pump, uint32_t port, int socket, int ifindex, const void *frame,
              size_t size, int64_t at);
void hold_frame(struct pump *pump, const struct event *record);
void release_frame(struct pump *pump, struct event event, int64_t now);

/* delay_line.c */
void delayed_frame_due(struct pump *pump, struct event event, int64_t now);
void resume_delayed_frames(struct pump *pump, uint32_t nic, uint32_t queue, int64_t paused_for);

/* tc.c */
#define UNLIMITED UINT32_MAX
void tc_fill_queue(struct pump *pump, uint32_t port, uint32_t queue, uint32_t frames);
void tc_fill_shaper(struct pump *pump, uint32_t port, uint32_t frames);
void tc_shape(struct pump *pump, uint32_t port, int shaped);
void tc_schedule(struct pump *pump, uint32_t port);
void tc_kick(struct pump *pump, uint32_t port);
void tc_flush_backlog(struct pump *pump, uint32_t port);

/* elastic_clock.c */
void await_kernel(struct pump *pump, uint32_t port, int64_t moved);
void clock_set_free(struct pump *pump);
void shaper_start(struct pump *pump, uint32_t port);
void shaper_schedule(struct pump *pump, struct event event);
void shaper_grant(struct pump *pump, struct event event, int64_t now);
int slow_path_is_busy(struct pump *pump);
int packets_are_moving(struct pump *pump, int64_t next);
