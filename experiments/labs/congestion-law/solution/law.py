"""Additive increase and multiplicative decrease of a window, on ECN marks."""

from emulab.congestion import CongestionControl


class Law(CongestionControl):
    ack_every = 2  # packets

    def start(self):
        self.window = self.line_rate / 8 * self.base_rtt
        self.sent_at_last_cut = 0

    def on_ack(self, now, ack):
        if not ack.marked_bytes:
            # Over a whole window of ACKs, this adds up to one packet.
            self.window += self.packet_bytes * ack.new_bytes / self.window
        elif ack.acked_packets > self.sent_at_last_cut:
            # Marks on packets that left before the last cut are old news.
            self.window = max(self.window * 0.75, self.packet_bytes)
            self.sent_at_last_cut = ack.sent_packets
