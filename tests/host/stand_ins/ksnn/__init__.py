"""A stand-in for the wheel of Khadas's KSNN 1.4, over the library of ../libnn.c."""
