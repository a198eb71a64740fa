/* The packet pump, as Python sees it. Read with cffi, like layout.h. */
#pragma once
#include "layout.h"

#define NEVER 0x7fffffffffffffff
#define HEADER_BYTES 42 /* Ethernet, IP and UDP */
#define OUTBOX 256

/* The sending end of a queue pair. */
struct sender {
  /* Set by Python. After changing ps_per_kib or window, call pump_repace. */
  uint32_t nic, queue, payload, ack_every, retry_limit;
  uint32_t train; /* the most packets that travel as one frame */
  uint32_t selective, tell_acks, tell_losses;
  uint8_t header[HEADER_BYTES];
  int64_t timeout, round_trip, ps_per_kib;
  int64_t window; /* packets that may be unacknowledged */

  /* Counted by the pump. Sequence numbers do not wrap here. */
  int64_t posted, next, acked, highest;
  int64_t packets, retransmitted, naks, timeouts, cnps;
};

/* How the pump reaches one port. */
struct outlet {
  int32_t packet_socket, pause_socket, netlink_socket; /* in the port's namespace */
  int32_t capture_file; /* takes an event and its frame for each packet */
  uint32_t capture_room; /* in packets */
  uint32_t wall_bytes_per_second, burst; /* of HTB, while the clock keeps pace with the wall's */
  uint32_t grant;       /* the most bytes that its meter is filled with */
  uint32_t needs_meter; /* even then, since HTB does not know of a backplane */
  uint32_t weight[QUEUES]; /* of a NIC's classes */
};

enum pump_result { PUMP_FAILED = -1, PUMP_EVENTS, PUMP_DUE, PUMP_PAUSED };

struct pump {
  struct lab *lab;
  struct port *ports;
  struct outlet *outlets;
  struct sender *senders;
  uint32_t port_count, sender_count;

  /* The switch's event ring, as the kernel maps it. */
  uint64_t *ring_consumer, *ring_producer;
  uint8_t *ring_data;
  uint64_t ring_bytes;

  uint32_t random; /* state of the draws that order simultaneous senders */
  int64_t beat_wall_ns;
  int32_t may_stretch; /* whether the clock may be elastic */
  int32_t may_skip;    /* whether the wall's pace may be left while the fabric is empty */
  int32_t times_small_messages;
  int32_t must_wait;   /* whether an elastic clock stands still */
  int32_t tell_held; /* whether Python hears when a frame is handed to a host's kernel */
  int32_t error;    /* errno of the first failure */
  int64_t skipped, uncaptured;

  uint32_t outbox_count;
  struct event outbox[OUTBOX];
  struct workings *workings;
};

int pump_start(struct pump *pump);
void pump_free(struct pump *pump);
int pump_is_empty(struct pump *pump);
void pump_keep_pace(struct pump *pump);
void pump_reshape(struct pump *pump, uint32_t port); /* after a change of its outlet's rate */
/* Stop or restart a queue as its neighbour's PFC frame would. */
void pump_pause(struct pump *pump, uint32_t port, uint32_t queue, int pause, int64_t at);
/* The watchdog's action. */
void pump_discard(struct pump *pump, uint32_t port, uint32_t queue, int discard, int64_t at);
void pump_post(struct pump *pump, uint32_t sender, int64_t bytes, int64_t at);
void pump_repace(struct pump *pump, uint32_t sender, int64_t at);

/* Work in order of emulated time, and return
 *   PUMP_EVENTS when the outbox holds something for Python,
 *   PUMP_DUE    when the clock has reached `until`,
 *   PUMP_PAUSED after `wall_ns` of wall time. */
int pump_run(struct pump *pump, int64_t until, int64_t wall_ns);
