#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <vector>

// Keys and certificates, over OpenSSL. A failure throws Error.
namespace ridgeline::x509 {

using Key = std::shared_ptr<EVP_PKEY>;
using Certificate = std::shared_ptr<X509>;

struct Identity {
  Certificate certificate;
  Key key;
};

Identity NewAuthority();
// `hosts` are names and addresses. One that a certificate cannot hold is left out.
Identity NewServer(const Identity& authority, const std::vector<std::string>& hosts);

// These name the file in their errors. The first gives at least one.
std::vector<Certificate> ReadCertificates(const std::string& file);
Key ReadKey(const std::string& file);

bool IsKeyOf(const Key& key, const Certificate& certificate);
// The one of `authorities` that vouches for the first of `chain` as a server.
Certificate RootOf(const std::vector<Certificate>& chain,
                   const std::vector<Certificate>& authorities);

std::string Pem(const Certificate& certificate);
std::string Pem(const Key& key);
std::string Der(const Certificate& certificate);

}  // namespace ridgeline::x509
