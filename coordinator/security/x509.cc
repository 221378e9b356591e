#include "coordinator/security/x509.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <arpa/inet.h>
#include <openssl/bn.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <set>

#include "common/rpc/token.h"
#include "common/system/durable_file.h"
#include "model/error.h"

namespace ridgeline::x509 {
namespace {

template <typename T>
using Owned = std::shared_ptr<T>;

void Require(bool succeeded) {
  if (succeeded) return;
  const char* reason = ERR_reason_error_string(ERR_get_error());
  throw Error(Fault::kInternal,
              std::string("OpenSSL failed: ") + (reason != nullptr ? reason : "no reason given"));
}

Owned<BIO> Contents(const std::string& file) {
  const absl::StatusOr<std::string> bytes = ReadWholeFile(file);
  if (!bytes.ok()) throw Error(Fault::kInvalid, std::string(bytes.status().message()));
  Owned<BIO> buffer(BIO_new(BIO_s_mem()), BIO_free);
  BIO_write(buffer.get(), bytes->data(), static_cast<int>(bytes->size()));
  return buffer;
}

template <typename Write>
std::string Written(const Write& write) {
  const Owned<BIO> buffer(BIO_new(BIO_s_mem()), BIO_free);
  Require(write(buffer.get()) == 1);
  char* bytes = nullptr;
  const size_t size = BIO_get_mem_data(buffer.get(), &bytes);
  return {bytes, size};
}

// Signed by `issuer`, or by itself if that is null.
Identity Issue(const std::string& name, const Identity* issuer,
               const std::vector<std::pair<int, std::string>>& extensions) {
  Identity made{{X509_new(), X509_free},
                {EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free}};
  X509* certificate = made.certificate.get();
  const Identity& signer = issuer != nullptr ? *issuer : made;
  const Owned<BIGNUM> serial(BN_new(), BN_free);
  Require(certificate != nullptr && made.key && serial &&
          BN_rand(serial.get(), 120, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
          BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate)) != nullptr);
  const Owned<X509_NAME> subject(X509_NAME_new(), X509_NAME_free);
  Require(X509_NAME_add_entry_by_txt(subject.get(), "CN", MBSTRING_ASC,
                                     reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1,
                                     0) == 1);
  // It starts a year back, for agents whose clocks are wrong, and outlasts the fleet.
  Require(X509_set_version(certificate, X509_VERSION_3) == 1 &&
          X509_set_subject_name(certificate, subject.get()) == 1 &&
          X509_set_issuer_name(certificate, X509_get_subject_name(signer.certificate.get())) == 1 &&
          X509_time_adj_ex(X509_getm_notBefore(certificate), -365, 0, nullptr) != nullptr &&
          X509_time_adj_ex(X509_getm_notAfter(certificate), 20 * 365, 0, nullptr) != nullptr &&
          X509_set_pubkey(certificate, made.key.get()) == 1);
  X509V3_CTX context{};
  X509V3_set_ctx(&context, signer.certificate.get(), certificate, nullptr, nullptr, 0);
  for (const auto& [kind, value] : extensions) {
    const Owned<X509_EXTENSION> extension(
        X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()), X509_EXTENSION_free);
    Require(extension && X509_add_ext(certificate, extension.get(), -1) == 1);
  }
  Require(X509_sign(certificate, signer.key.get(), EVP_sha256()) > 0);
  return made;
}

std::string AlternativeName(std::string host) {
  std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
  in6_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) == 1 ||
      inet_pton(AF_INET6, host.c_str(), &address) == 1)
    return "IP:" + host;
  const auto fits = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '.'; };
  return !host.empty() && std::ranges::all_of(host, fits) ? "DNS:" + host : "";
}

}  // namespace

Identity NewAuthority() {
  return Issue("Ridgeline authority", nullptr,
               {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                {NID_key_usage, "critical,keyCertSign"},
                {NID_subject_key_identifier, "hash"}});
}

Identity NewServer(const Identity& authority, const std::vector<std::string>& hosts) {
  std::set<std::string> names;
  for (const std::string& host : hosts) names.insert(AlternativeName(host));
  names.erase("");
  return Issue(kCoordinatorName, &authority,
               {{NID_key_usage, "critical,digitalSignature"},
                {NID_ext_key_usage, "serverAuth"},
                {NID_authority_key_identifier, "keyid"},
                {NID_subject_alt_name, absl::StrJoin(names, ",")}});
}

std::vector<Certificate> ReadCertificates(const std::string& file) {
  const Owned<BIO> contents = Contents(file);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(contents.get(), nullptr, nullptr, nullptr))
    certificates.emplace_back(next, X509_free);
  ERR_clear_error();
  if (!certificates.empty()) return certificates;
  throw Error(Fault::kInvalid,
              file + " holds no PEM certificate; `openssl x509` converts other forms");
}

Key ReadKey(const std::string& file) {
  // Without this, OpenSSL would stop a service to ask at the terminal.
  const auto no_password = [](char*, int, int, void*) { return -1; };
  Key key(PEM_read_bio_PrivateKey(Contents(file).get(), nullptr, no_password, nullptr),
          EVP_PKEY_free);
  ERR_clear_error();
  if (key) return key;
  throw Error(Fault::kInvalid,
              file + " holds no PEM key without a password; `openssl pkey` writes one");
}

bool IsKeyOf(const Key& key, const Certificate& certificate) {
  return EVP_PKEY_eq(key.get(), X509_get0_pubkey(certificate.get())) == 1;
}

Certificate RootOf(const std::vector<Certificate>& chain,
                   const std::vector<Certificate>& authorities) {
  const Owned<X509_STORE> store(X509_STORE_new(), X509_STORE_free);
  for (const Certificate& authority : authorities)
    Require(X509_STORE_add_cert(store.get(), authority.get()) == 1);
  const Owned<STACK_OF(X509)> others(sk_X509_new_null(),
                                     [](STACK_OF(X509) * stack) { sk_X509_free(stack); });
  for (const Certificate& certificate : chain)
    Require(sk_X509_push(others.get(), certificate.get()) > 0);
  const Owned<X509_STORE_CTX> context(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  Require(X509_STORE_CTX_init(context.get(), store.get(), chain.front().get(), others.get()) == 1 &&
          X509_STORE_CTX_set_purpose(context.get(), X509_PURPOSE_SSL_SERVER) == 1);
  if (X509_verify_cert(context.get()) != 1) {
    throw Error(Fault::kInvalid,
                X509_verify_cert_error_string(X509_STORE_CTX_get_error(context.get())));
  }
  const STACK_OF(X509)* verified = X509_STORE_CTX_get0_chain(context.get());
  return {X509_dup(sk_X509_value(verified, sk_X509_num(verified) - 1)), X509_free};
}

std::string Pem(const Certificate& certificate) {
  return Written([&](BIO* out) { return PEM_write_bio_X509(out, certificate.get()); });
}

std::string Pem(const Key& key) {
  return Written([&](BIO* out) {
    return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

std::string Der(const Certificate& certificate) {
  return Written([&](BIO* out) { return i2d_X509_bio(out, certificate.get()); });
}

}  // namespace ridgeline::x509
