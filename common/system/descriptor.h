#pragma once

#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <utility>

namespace ridgeline {

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (valid()) close(fd_);
  }

  int get() const { return fd_; }
  int Release() { return std::exchange(fd_, -1); }
  bool valid() const { return fd_ >= 0; }

  // On failure, errno has the cause.
  bool WriteAll(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(write(fd_, bytes.data(), bytes.size()));
      if (count < 0) return false;
      bytes.remove_prefix(count);
    }
    return true;
  }

 private:
  int fd_;
};

}  // namespace ridgeline
