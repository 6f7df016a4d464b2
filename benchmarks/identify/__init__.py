"""Whether crash text without build-ids is answered from the right build, and from no other."""
