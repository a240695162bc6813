add_library(shca_protocol STATIC
	descriptor.c
	event_socket.c
	journal.c
	profile.c)
