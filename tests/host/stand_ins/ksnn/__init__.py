"""A stand-in for Khadas's KSNN 1.4, written from its manual. It computes nothing."""
