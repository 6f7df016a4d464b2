"""A build in the formats that other tools read: slices of its DWARF, and GSYM."""
