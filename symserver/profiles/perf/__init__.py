"""Reads what perf records: perf.data (`data`), and the text of `perf script` (`script`)."""
