"""Packs of programs, which outlive Ray and the scheduler.

A supervisor process runs such a pack and writes its events to a spool on the node's disk. A Ray worker
attaches to the spool and forwards the events, each batch with a sequence number that the scheduler stores in
the same transaction. After a restart, another worker attaches and continues from that number.
"""
