#include "emulator/protocol/membership.h"

#include <errno.h>
#include <sys/socket.h>

#include "emulator/protocol/client.h"
#include "emulator/protocol/seqpacket.h"

int shca_membership_join(struct shca_membership *membership, const struct shca_settings *settings,
			 struct shca_error *error)
{
	struct shca_client client;
	int err = shca_client_open(&client, settings, SHCA_ROLE_MEMBER, error);

	if (err)
		return err;
	*membership = (struct shca_membership){
		.connection = client.connection,
		.memory = client.memory,
		.index = client.welcome.index,
	};
	return 0;
}

enum shca_news shca_membership_news(struct shca_membership *membership)
{
	int fd = shca_descriptor_get(&membership->connection);
	uint8_t news;
	ssize_t length;

	if (fd < 0)
		return SHCA_NEWS_AGENT_GONE;
	length = shca_seqpacket_receive(fd, &news, sizeof(news), NULL, MSG_DONTWAIT);
	if (length == -EAGAIN)
		return SHCA_NEWS_NONE;
	return length == sizeof(news) ? (enum shca_news)news : SHCA_NEWS_AGENT_GONE;
}
