/* The agent's connections, and its life, which ends a while after the last user's. */
#ifndef SHCA_AGENT_SERVER_H
#define SHCA_AGENT_SERVER_H

/* Serves @fabric_name on @listener, which it closes, until it is time to leave. Returns 0 or 1. */
int shca_server_run(const char *fabric_name, int listener);

#endif
