"""Times each job beside the peer that does it today."""
