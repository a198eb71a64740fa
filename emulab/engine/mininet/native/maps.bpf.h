/* The kernel's helpers and the maps of the eBPF switch. Python sizes the arrays at load time. */
#pragma once
#include <linux/bpf.h>
#include <linux/pkt_cls.h>

#include "clock.h"
#include "frames.h"

#define SECTION(name) __attribute__((section(name), used))
/* The verifier checks a global function once, and not for each path that reaches it. So each stage
 * of a hop is one, as is each loop, and the body of each. */
#define STAGE __attribute__((noinline))
#define HELPER(result, name, ...) \
  static result (*const bpf_##name)(__VA_ARGS__) = (void *)BPF_FUNC_##name

HELPER(void *, map_lookup_elem, void *map, const void *key);
HELPER(long, map_update_elem, void *map, const void *key, const void *value, uint64_t flags);
HELPER(long, map_delete_elem, void *map, const void *key);
HELPER(uint64_t, ktime_get_ns, void);
HELPER(long, redirect, uint32_t ifindex, uint64_t flags);
HELPER(long, clone_redirect, struct __sk_buff *skb, uint32_t ifindex, uint64_t flags);
HELPER(long, skb_pull_data, struct __sk_buff *skb, uint32_t length);
HELPER(long, skb_change_tail, struct __sk_buff *skb, uint32_t length, uint64_t flags);
HELPER(long, skb_vlan_push, struct __sk_buff *skb, uint16_t protocol, uint16_t tag);
HELPER(long, skb_load_bytes, const void *skb, uint32_t offset, void *to, uint32_t length);
HELPER(void *, ringbuf_reserve, void *map, uint64_t size, uint64_t flags);
HELPER(void, ringbuf_submit, void *data, uint64_t flags);
HELPER(long, ringbuf_output, void *map, void *data, uint64_t size, uint64_t flags);

/* libbpf reads a map's numbers from the types of these members. */
#define MAP(name, map_type, key_type, value_type, entries, flags) \
  struct {                                                        \
    int (*type)[map_type];                                        \
    int (*max_entries)[entries];                                  \
    int (*map_flags)[flags];                                      \
    int (*key_size)[sizeof(key_type)];                            \
    int (*value_size)[sizeof(value_type)];                        \
  } name SECTION(".maps")
#define SHARED_ARRAY(name, value) MAP(name, BPF_MAP_TYPE_ARRAY, uint32_t, value, 1, BPF_F_MMAPABLE)

/* What a packet loses on its way through Open vSwitch. */
struct upcall {
  int64_t at;
  uint32_t port, queue, is_used, unused;
};

/* The latest SYN or SYN-ACK that a host has sent on a connection. */
struct syn {
  int64_t at;
  uint32_t sequence, unused;
};

SHARED_ARRAY(labs, struct lab);
SHARED_ARRAY(ports, struct lab_port);
SHARED_ARRAY(buffers, struct buffer);
SHARED_ARRAY(responders, struct lab_responder);
MAP(cache, BPF_MAP_TYPE_HASH, struct flow_key, struct flow_entry, 1, BPF_F_NO_PREALLOC);
MAP(upcalls, BPF_MAP_TYPE_LRU_HASH, struct flow_key, struct upcall, 1, 0);
MAP(metadata, BPF_MAP_TYPE_LRU_HASH, struct flow_key, struct metadata, 1, 0);
MAP(misses, BPF_MAP_TYPE_HASH, struct flow_key, uint32_t, 4096, 0);
SHARED_ARRAY(reports, struct ack_report);
MAP(report_owners, BPF_MAP_TYPE_ARRAY, uint32_t, uint64_t, 1, 0);
MAP(syns, BPF_MAP_TYPE_LRU_HASH, struct flow_key, struct syn, 1, 0);
MAP(representors, BPF_MAP_TYPE_HASH, uint32_t, uint32_t, 1, 0);

struct {
  int (*type)[BPF_MAP_TYPE_RINGBUF];
  int (*max_entries)[1 << 23];
} events SECTION(".maps");

INLINE void *element(void *map, uint32_t index) { return bpf_map_lookup_elem(map, &index); }

/* Keeps the compiler from dropping a later bounds check, which the verifier needs. */
#define FORGET(variable) __asm__ volatile("" : "+r"(variable))

INLINE int64_t clock_now(struct lab *lab) {
  if (lab->is_elastic)
    return lab->fabric.now;
  int64_t dilated = clock_dilated(lab, bpf_ktime_get_ns());
  int64_t reading = dilated + lab->offset;
  int64_t now = clock_after_stall(lab, lab->fabric.now, reading);
  if (now != reading)
    clock_hold(lab, dilated, reading, now);
  lab->fabric.now = now;
  return now;
}

INLINE int emit_copy(struct __sk_buff *skb, struct event event, const uint64_t room) {
  /* Linux 6.1's verifier does not learn from `!= 0` that a length is at least 1. */
  uint64_t last = (uint64_t)skb->len - 1;
  FORGET(last);
  if (last >= room)
    return 0;
  struct event *record = bpf_ringbuf_reserve(&events, sizeof event + room, 0);
  if (!record)
    return 0;
  *record = event;
  bpf_skb_load_bytes(skb, 0, record + 1, last + 1);
  bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
  return 1;
}

/* The kernel keeps a frame's 802.1Q tag beside it. */
INLINE uint32_t has_vlan(const struct __sk_buff *skb) {
  uint32_t is_present; /* the compiler would keep the field's address, which the verifier refuses */
  __asm__ volatile("%0 = *(u32 *)(%1 + %2)" : "=r"(is_present) : "r"(skb), "i"(__builtin_offsetof(struct __sk_buff, vlan_present)));
  return is_present;
}

INLINE uint16_t vlan_of(const struct __sk_buff *skb) { return has_vlan(skb) * (skb->vlan_tci & 0xfff); }

/* Send the whole frame to the pump. */
INLINE void emit_frame(struct __sk_buff *skb, struct lab *lab, int64_t at, uint32_t kind, uint32_t id) {
  struct event event = {at, vlan_of(skb), kind, id, skb->len, 0};
  if (!emit_copy(skb, event, SMALL_COPY) && !emit_copy(skb, event, LARGE_COPY))
    ADD(lab->lost_events, 1);
}
