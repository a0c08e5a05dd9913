#pragma once

#include <dlfcn.h>

#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace fastmlp {

// A library that is opened on first use, and stays open.
class SharedLibrary {
 public:
  // Takes the first of `places` that opens. `remedy` ends the error if none does.
  SharedLibrary(const std::vector<std::filesystem::path>& places, const std::string& remedy) {
    for (const auto& place : places) {
      if ((handle_ = dlopen(place.c_str(), RTLD_NOW | RTLD_LOCAL))) return;
    }
    throw std::runtime_error(
        std::string("cannot load ").append(dlerror()).append(". ").append(remedy));
  }

  template <class Function>
  Function* find(const char* name) const {
    void* symbol = dlsym(handle_, name);
    if (!symbol) throw std::runtime_error(dlerror());
    return reinterpret_cast<Function*>(symbol);
  }

  // The folder of the binary that this code is in.
  static const std::filesystem::path& own_folder() {
    static const std::filesystem::path folder = folder_of(reinterpret_cast<void*>(&own_folder));
    return folder;
  }

  // The folder of a library that is in the process already. `symbol` is any of its own.
  static std::optional<std::filesystem::path> folder_if_loaded(const char* name,
                                                               const char* symbol) {
    void* handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    void* address = handle ? dlsym(handle, symbol) : nullptr;
    return address ? std::optional(folder_of(address)) : std::nullopt;
  }

 private:
  static std::filesystem::path folder_of(void* address) {
    Dl_info binary;
    dladdr(address, &binary);
    return std::filesystem::absolute(binary.dli_fname).parent_path();
  }

  void* handle_ = nullptr;
};

}  // namespace fastmlp
