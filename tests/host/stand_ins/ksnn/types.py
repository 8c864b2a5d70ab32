from enum import Enum

ksnn_stat = Enum("ksnn_stat", "STAT_SUCCESS STAT_FAIL", start=0)
