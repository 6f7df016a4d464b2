"""ELF as a container: headers, identity, section contents and symbols."""
