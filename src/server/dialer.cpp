#include "server/dialer.h"

#include <memory>

#include "base/host_port.h"
#include "link/link.h"

namespace winnow {
namespace {

using replication::Millis;

class LinkedPeer final : public replication::Peer {
 public:
  LinkedPeer(const Address& address, Millis patience, const std::stop_token& stop)
      : link_(address, patience, stop) {}

  Reply call(std::initializer_list<std::string_view> words, Millis patience) override {
    link_.set_patience(patience);
    return link_.call(words);
  }

 private:
  Link link_;
};

Address address_of(const HostPort& other, const Settings& settings) {
  Address address;
  address.host = other.host;
  address.port = other.port;
  // With a user's name, a server that needs no password accepts any.
  address.user = "default";
  address.password =
      (settings.masterauth.is_set() ? settings.masterauth : settings.requirepass).get();
  address.has_tls = settings.replicates_over_tls;
  address.ca_file = settings.tls_ca_cert_file;
  address.cert_file = settings.tls_cert_file;
  address.key_file = settings.tls_key_file;
  return address;
}

}  // namespace

replication::Dialer make_dialer(const Settings& settings) {
  return [&settings](const std::string& address, Millis patience, const std::stop_token& stop) {
    const auto other = HostPort::parse(address);
    if (!other) throw std::runtime_error(other.error().message);
    try {
      return std::make_unique<LinkedPeer>(address_of(*other, settings), patience, stop);
    } catch (const ConnectionRefused& error) {
      throw replication::ServerIsDown(error.what());
    }
  };
}

}  // namespace winnow
