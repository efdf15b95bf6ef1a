"""From the fleet's services to HAProxy's files. Nothing here starts a program or opens a connection."""
