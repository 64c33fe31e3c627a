"""Runs HolisticTraceAnalysis on a folder of traces, with the Python in build/peers."""

import sys

from hta.trace_analysis import TraceAnalysis  # type: ignore[import-not-found]

analysis = TraceAnalysis(trace_dir=sys.argv[1])
print(analysis.get_temporal_breakdown(visualize=False))
print(analysis.get_idle_time_breakdown(visualize=False)[0])
