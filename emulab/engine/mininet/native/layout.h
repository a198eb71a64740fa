/* The memory that the eBPF switch, the pump and Python share.
 *
 * Python reads this file with cffi, so it holds only plain declarations.
 * Times are emulated picoseconds unless a name says wall. Sizes are bytes of a
 * frame, without preamble, FCS and gap.
 */
#pragma once
#include <stdint.h>

#define QUEUES 8
#define FIRST_IFINDEX 100000 /* port n has the interface index FIRST_IFINDEX + n */
#define FIRST_QPN 256        /* InfiniBand reserves the lowest queue pair numbers */
#define WIRE_OVERHEAD 24     /* preamble, FCS and gap */
#define INGRESS_RESERVE 4096 /* an ingress port's own bytes, outside the shared pool */
#define RESUME_GAP 3072      /* a paused port resumes this far below its threshold */
#define MAX_HOPS 5          /* switches that add telemetry to a packet */
#define CHOSEN_LOSSES 8      /* packets that a link can be told to lose */
#define REPORTS 65536        /* an ACK names its report in its IP identifier */
#define REPEAT_WINDOW 8192   /* packets that selective repeat may have unacknowledged */
#define SMALL_COPY 1600      /* frames go to the pump in records of two sizes */
#define LARGE_COPY 9216
#define UNITY 65536          /* 1.0 in the fixed-point fields */
#define HTB_ROOT 0x10000     /* handle 1:, which as a priority bypasses shaping */
#define HTB_LEAF 0x10010     /* queue q is class 1:1q, and its gate has handle 1q: */
#define METER 0x20000        /* handle 2:, above HTB where the clock may be elastic */
#define LONGEST_TRAIN 64     /* packets */
#define MAX_CHOICES 64      /* equal-cost ports that a flow can be spread over */
#define SUBNETS 32           /* each network is a /20 of a /15 */
#define GATE_LIMIT 0x40000000 /* the kernel must never drop: the accounts would not know */

/* One priority of one port: its egress queue, and its ingress account. */
struct queue {
  /* Set through the controller, or by the NIC's settings. */
  uint32_t configured, strict, lossless, ecn;
  int64_t kmin, kmax, pmax;

  /* Egress. */
  int64_t bytes;      /* what tc holds */
  int64_t skew;       /* the depth by the wire clock, less `bytes` */
  int64_t free_at;    /* its next frame cannot start sooner */
  int64_t arrived_at; /* of its newest frame */
  int64_t closed, closed_at, closed_for;
  int64_t is_asked; /* to pause, by the neighbour */
  int64_t discards, watchdog_drops; /* the watchdog has it drop all, and ignore pauses */
  int64_t peak, recent_peak;
  int64_t sent_packets, sent_bytes, marks, drops;

  /* Ingress: bytes that came in here and still wait in the switch. */
  int64_t held, in_headroom;
  int64_t pausing, paused_at, pauses, headroom_drops;
  int64_t on_credit, freed; /* whose credits are not back yet, and those of them that have left */
};

struct port {
  uint32_t peer, is_nic;
  uint32_t node;        /* index of its switch */
  uint32_t first;       /* its switch's first port */
  uint32_t representor; /* interface index of its Open vSwitch port */
  uint32_t random;      /* state of its marking draws */
  uint32_t leader;      /* the queue that spent HTB's burst */
  uint32_t tapped;      /* whether what it sends is captured */
  int64_t ps_per_kib, delay;
  int64_t is_metered, is_down;
  int64_t allowance, is_dry; /* the bytes left in its meter, and whether it has asked for more */
  int64_t in_classes, direct_bytes; /* frames that HTB has to order, and bytes that pass them by */
  int64_t latency; /* the delay, and all else that a frame waits without a queue */
  int64_t jitter, jittered_until;
  int64_t loss; /* out of 2^32 */
  int64_t chosen_losses[CHOSEN_LOSSES]; /* n for the nth data frame, -n for the nth ACK */
  int64_t most_frame; /* without its tag; 0 if it takes any */
  int64_t headroom, pfc_alpha;
  int64_t lane_buffer; /* with credits in place of PFC: what each lane may hold */
  int64_t free_at;   /* the wire clock: when the last frame ends */
  int64_t weighted_frame; /* how long the latest frame of a class that is not strict took */
  int64_t posted_at; /* when the frame that the pump is sending was due */
  int64_t posted_latency, posted_jitter; /* that a reply inherits from its data frame */
  int64_t kernel_until;                  /* up to when the host's own traffic shares a NIC */
  int64_t sent_data, sent_acks, sent_wire_bytes;
  int64_t rule_drops, link_drops;
  struct queue queue[QUEUES];
};

struct buffer {
  int64_t pool, used, lossy_alpha, lossy_limit;
  int64_t backplane_ps_per_kib, backplane_free_at;
};

struct hop {
  int64_t port, at, sent_wire_bytes, depth;
};

/* What a packet gathers on its way. It is kept beside the packet, which has no room for it. */
struct journey {
  int64_t sent_at, latency, jitter, hop_count;
  struct hop hops[MAX_HOPS];
};

/* What an ACK tells the sender's congestion control. */
struct report {
  struct journey journey; /* of the frame that asked for it */
  int64_t bytes, marked_bytes;
};

enum recovery { GO_BACK_N, SELECTIVE_REPEAT, OUT_OF_ORDER };

/* The receiving end of a queue pair. */
struct responder {
  uint32_t expected_psn, messages, nak_sent, last_ip_id;
  int64_t cnp_gap, next_cnp_at;
  int64_t train_at; /* when the latest train came */
  int64_t bytes, marked_bytes;     /* payload, without duplicates */
  int64_t data_until, reply_until; /* the latest arrivals, which jitter must not overtake */
  uint32_t recovery, highest_psn;
  uint32_t may_reorder; /* its frames take more than one way, so overtaking is no fault of the lab's */
  uint32_t is_telling, tell_psn; /* each step forward is an event, until this PSN has come */
  uint32_t owes_ack, first_owed, last_owed; /* PSNs that asked for one from beyond a gap */
  uint64_t ahead[REPEAT_WINDOW / 64]; /* what has come beyond a gap */
};

struct lab {
  /* now = (wall - origin) / dilation + offset, or with the elastic clock what the pump says */
  int64_t is_elastic;
  int64_t origin_wall_ns, dilation, offset;
  int64_t seen;  /* the latest reading */
  int64_t stall; /* a longer gap between readings means that the CPU was away */
  int64_t burst; /* how far HTB may run ahead of the clock */
  int64_t slack; /* how far anything may lag and still catch up */
  int64_t held;  /* time that the clock stood still for stalls */

  /* Time by which the lab fell behind. Overlapping losses count once. */
  int64_t lost, lost_until;
  int64_t lost_by[3];

  int64_t queued; /* packets in tc */
  int64_t moved;  /* link crossings */
  int64_t sent, delivered, reordered, lost_events;
  int64_t slow_sent, slow_returned, slow_sent_wall_ns;
  int64_t late_pause_bytes, credit_overshoot;
  int64_t overflowed_at; /* the latest pause or drop for want of buffer */
  int64_t largest_frame; /* in tc, where a train is one */
  int64_t train_extra;   /* by how much that exceeds the largest packet */

  uint32_t control_tos, next_report;
  uint32_t track_roce; /* whether RoCE frames have journeys. Others always do. */
  uint32_t halted;     /* the run is over, and nothing new may enter */
  uint8_t nic_queue[64]; /* by DSCP */
  uint16_t vlan[SUBNETS]; /* by the source address */
};

enum laggard { LAG_SENDER, LAG_PORT, LAG_GATE };

struct flow_key {
  uint32_t port; /* ingress */
  uint32_t src, dst;
  uint16_t src_port, dst_port; /* these four in network order */
  uint8_t protocol, dscp;
  uint16_t detail; /* in the cache the VLAN, and elsewhere the IP identifier */
};

enum flow_action { FLOW_FORWARD, FLOW_DROP, FLOW_SLOW };

enum balancing { BALANCE_SPRAY, BALANCE_FLOWLET, BALANCE_ADAPTIVE };

struct flow_entry {
  uint32_t action, port, queue;
  /* With choices, `port` is unused. They count from the switch's first port. */
  uint32_t balancing, choice_count, cursor;
  int64_t flowlet_gap, last_at;
  uint16_t choices[MAX_CHOICES];
};

enum event_kind {
  /* From the switch. */
  EVENT_PAUSE,  /* id: the port to stop; value: the queue */
  EVENT_RESUME, /* likewise */
  EVENT_ACK,    /* id: the queue pair; value: the PSN; detail: the report */
  EVENT_NAK,    /* likewise; detail: in selective repeat, the PSN that ends the gap */
  EVENT_CNP,
  EVENT_DELIVERED, /* all before the PSN in `value` has started on its last link */
  EVENT_HELD,      /* id: a NIC; value: the size of the frame that follows, for its host */
  EVENT_CAPTURED,  /* id: the port that sent it; likewise; detail: its VLAN */
  EVENT_CREDIT,    /* id: the port that gives them; value: the lane; detail: bytes, or 0 if out */
  EVENT_DRY,       /* id: a port whose meter may not hold another frame */
  /* From the pump. */
  EVENT_SEND,
  EVENT_TIMEOUT,
  EVENT_LOSS,
  EVENT_GAVE_UP
};

struct event {
  int64_t at, detail;
  uint32_t kind, id, value, unused;
};
