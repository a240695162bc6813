/*
 * One TLS 1.3 stream under AES-256-GCM, which is the cipher of the socket link.
 *
 * tls_stream SIZE COUNT -p PORT [ADDRESS]
 *
 * The client, which is the one with an ADDRESS, writes a buffer of SIZE bytes COUNT times. It
 * prints the MiB/s up to the moment when the server has said that it has read them all.
 */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tools/bench/ends.h"

/*
 * By default OpenSSL makes one system call to write each record of 16 KiB, and two to read it.
 * These buffers make it half as fast again. It moves all that it has read ahead for each record, so
 * a larger buffer for reading would be slower.
 */
#define WRITE_BUFFER (256 << 10)
#define READ_BUFFER (34 << 10)

static int open_socket(const char *address, uint16_t port)
{
	struct sockaddr_in server = { .sin_family = AF_INET, .sin_port = htons(port) };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	bench_require(fd >= 0 &&
			      !setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)),
		      "make a socket");
	if (address) {
		bench_require(inet_pton(AF_INET, address, &server.sin_addr) == 1 &&
				      !connect(fd, (struct sockaddr *)&server, sizeof(server)),
			      "connect to the server");
		return fd;
	}
	bench_require(!bind(fd, (struct sockaddr *)&server, sizeof(server)) && !listen(fd, 1),
		      "listen");
	fd = accept(fd, NULL, NULL);
	bench_require(fd >= 0, "accept the client");
	return fd;
}

/* The client does not verify the certificate, since the stream carries nothing of value. */
static void certify(SSL_CTX *context)
{
	EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
	X509 *certificate = X509_new();

	bench_require(key && certificate && X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
			      X509_gmtime_adj(X509_getm_notAfter(certificate), 3600) &&
			      X509_set_pubkey(certificate, key) &&
			      X509_sign(certificate, key, NULL) &&
			      SSL_CTX_use_certificate(context, certificate) &&
			      SSL_CTX_use_PrivateKey(context, key),
		      "make a certificate");
}

static SSL *shake_hands(int fd, bool is_client)
{
	SSL_CTX *context = SSL_CTX_new(TLS_method());
	BIO *wire = BIO_new_socket(fd, BIO_NOCLOSE), *batch = BIO_new(BIO_f_buffer());
	SSL *tls;

	bench_require(context && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
			      SSL_CTX_set_ciphersuites(context, "TLS_AES_256_GCM_SHA384"),
		      "choose the cipher");
	if (!is_client)
		certify(context);
	SSL_CTX_set_read_ahead(context, 1);
	SSL_CTX_set_default_read_buffer_len(context, READ_BUFFER);
	tls = SSL_new(context);
	bench_require(tls && wire && batch && BIO_set_write_buffer_size(batch, WRITE_BUFFER) &&
			      BIO_up_ref(wire),
		      "set up the stream");
	SSL_set_bio(tls, wire, BIO_push(batch, wire));
	bench_require((is_client ? SSL_connect(tls) : SSL_accept(tls)) == 1, "shake hands");
	return tls;
}

static void put(SSL *tls, const char *buffer, size_t size, size_t count)
{
	for (size_t i = 0, written; i < count; i++)
		bench_require(SSL_write_ex(tls, buffer, size, &written), "write");
	bench_require(BIO_flush(SSL_get_wbio(tls)) == 1, "write");
}

static void get(SSL *tls, char *buffer, size_t size, size_t count)
{
	for (size_t i = 0; i < count; i++)
		for (size_t at = 0, got; at < size; at += got)
			bench_require(SSL_read_ex(tls, buffer + at, size - at, &got), "read");
}

int main(int argc, char **argv)
{
	size_t size, count;
	double start;
	char *buffer;
	SSL *tls;

	if (argc < 5 || argc > 6 || strcmp(argv[3], "-p") != 0) {
		fprintf(stderr, "usage: tls_stream SIZE COUNT -p PORT [ADDRESS]\n");
		return 2;
	}
	size = bench_number(argv[1]);
	count = bench_number(argv[2]);
	buffer = memset(bench_map(size), 1, size);
	tls = shake_hands(open_socket(argv[5], bench_number(argv[4])), argv[5]);
	if (!argv[5]) {
		get(tls, buffer, size, count);
		put(tls, buffer, 1, 1);
		return 0;
	}
	start = bench_microseconds();
	put(tls, buffer, size, count);
	get(tls, buffer, 1, 1);
	printf("%.0f\n", 1e6 * size * count / (bench_microseconds() - start) / (1 << 20));
	return 0;
}
