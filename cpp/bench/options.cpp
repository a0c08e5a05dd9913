#include "bench/options.hpp"

#include <sstream>
#include <stdexcept>

namespace fastmlp::bench {

const char* const kUsage = R"(usage: fastmlp-bench [options]

Times Adam steps of a dense network on random data: squared error for one output, and
cross-entropy for several. FASTMLP_ISA forces an instruction set.

  --sizes A-B-C       layer widths, the input first (54-128-128-7)
  --batch N           rows per step (256)
  --rows N            rows of data (32 batches)
  --activation NAME   of the hidden layers (relu)
  --dtype NAME        float32 or float64 (float32)
  --precision NAME    of the products: bfloat16, or with --predict int8 (the dtype)
  --device NAME       cpu, cuda or cuda:N (cpu)
  --threads N         (1)
  --seconds S         how long to measure (1)
  --predict           time prediction of a batch in place of a step
  --json              print JSON in place of a table
)";

namespace {

template <class Number>
Number positive(const std::string& flag, const std::string& text, Number most) {
  std::istringstream in(text);
  Number value{};
  if (in >> value && in.eof() && value > 0 && value <= most) return value;
  throw std::invalid_argument(flag + " needs a positive number up to " +
                              std::to_string(static_cast<Index>(most)) + ", got '" + text + "'");
}

std::vector<Index> parse_sizes(std::string text) {
  for (char& c : text) c = c == ',' ? '-' : c;
  std::vector<Index> sizes;
  std::istringstream in(text);
  for (std::string size; std::getline(in, size, '-');) {
    sizes.push_back(positive<Index>("--sizes", size, 1 << 24));
  }
  if (sizes.size() < 2) throw std::invalid_argument("--sizes needs at least two widths");
  return sizes;
}

}  // namespace

Options parse_options(const std::vector<std::string>& arguments) {
  Options options;
  for (auto argument = arguments.begin(); argument != arguments.end(); ++argument) {
    const std::string& flag = *argument;
    const auto value = [&] {
      if (++argument == arguments.end()) throw std::invalid_argument(flag + " needs a value");
      return *argument;
    };
    if (flag == "--sizes") {
      options.sizes = parse_sizes(value());
    } else if (flag == "--batch") {
      options.batch = positive<Index>(flag, value(), 1 << 30);
    } else if (flag == "--rows") {
      options.rows = positive<Index>(flag, value(), 1 << 30);
    } else if (flag == "--activation") {
      options.activation = value();
    } else if (flag == "--dtype") {
      options.dtype = value();
    } else if (flag == "--precision") {
      options.precision = value();
    } else if (flag == "--device") {
      options.device = value();
    } else if (flag == "--threads") {
      options.threads = positive(flag, value(), 1024);
    } else if (flag == "--seconds") {
      options.seconds = positive(flag, value(), 3600.0);
    } else if (flag == "--predict") {
      options.predict = true;
    } else if (flag == "--json") {
      options.json = true;
    } else if (flag == "--help" || flag == "-h") {
      options.help = true;
    } else {
      throw std::invalid_argument("unknown option '" + flag + "'");
    }
  }
  if (options.dtype != "float32" && options.dtype != "float64") {
    throw std::invalid_argument("--dtype must be float32 or float64, got '" + options.dtype + "'");
  }
  if (options.precision.empty()) options.precision = options.dtype;
  if (options.precision != options.dtype && options.precision != "bfloat16" &&
      !(options.precision == "int8" && options.predict)) {
    throw std::invalid_argument(
        "--precision must be the dtype, bfloat16, or with --predict int8, got '" +
        options.precision + "'");
  }
  return options;
}

}  // namespace fastmlp::bench
