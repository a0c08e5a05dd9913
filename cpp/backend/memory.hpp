// Owners of a device's memory.
#pragma once

#include <span>
#include <utility>

#include "backend/backend.hpp"

namespace fastmlp {

template <class T>
class Buffer {
 public:
  Buffer() = default;

  // Filled with zeros.
  Buffer(Device& device, Index size) : Buffer(uninitialised(device, size)) { clear(); }

  static Buffer uninitialised(Device& device, Index size,
                              Device::Access access = Device::device_only) {
    Buffer buffer;
    buffer.device_ = &device;
    buffer.size_ = size;
    buffer.access_ = access;
    if (size > 0) buffer.data_ = static_cast<T*>(device.allocate(buffer.bytes(), access));
    return buffer;
  }

  // A copy of host memory.
  static Buffer from(Device& device, std::span<const T> values) {
    Buffer buffer = uninitialised(device, std::ssize(values));
    buffer.copy_from(values.data());
    return buffer;
  }

  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() {
    if (data_) device_->release(data_, bytes(), access_);
  }

  T* data() const { return data_; }
  Index size() const { return size_; }

  void clear() {
    if (data_) device_->clear(data_, bytes());
  }
  void copy_from(const T* values) {
    if (data_) device_->copy(data_, values, bytes());
  }
  void copy_to(T* values) const {
    if (data_) device_->copy(values, data_, bytes());
  }

 private:
  std::size_t bytes() const { return static_cast<std::size_t>(size_) * sizeof(T); }
  void swap(Buffer& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(access_, other.access_);
  }

  Device* device_ = nullptr;
  T* data_ = nullptr;
  Index size_ = 0;
  Device::Access access_ = Device::device_only;
};

// Host memory as operations see it: the memory itself on a CPU, and a copy on any other device.
template <class T>
class Mirror {
  using Value = std::remove_const_t<T>;

 public:
  Mirror() = default;
  Mirror(Device& device, T* host, Index size) : host_(host) {
    if (host && !device.is_host()) {
      copy_ = Buffer<Value>::from(device, {host, static_cast<std::size_t>(size)});
    }
  }

  T* data() const { return copy_.data() ? copy_.data() : host_; }

  // Brings back what operations have written.
  void download() const { copy_.copy_to(host_); }

 private:
  T* host_ = nullptr;
  Buffer<Value> copy_;
};

// Uninitialised memory for the length of a call. On the host, each thread keeps its own between
// calls, so a step or a prediction allocates nothing, and the memory is still in that thread's
// cache.
class Scratch {
 public:
  Scratch(Device& device, Index bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(memory_.data());
  }

 private:
  Buffer<std::byte>* home_;
  Buffer<std::byte> memory_;
};

}  // namespace fastmlp
