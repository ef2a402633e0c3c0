// The module wgpnn_fast._kernels. It takes NumPy views of torch's tensors, so it needs no libtorch.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "ops/all.h"

namespace py = pybind11;

// Takes only a C-contiguous array of the right type and rank. pybind11's own conversion would copy any
// other, and writes to an output would be lost.
template <class T, std::size_t Rank>
struct py::detail::type_caster<wgpnn::Array<T, Rank>> {
  using Array = wgpnn::Array<T, Rank>;
  PYBIND11_TYPE_CASTER(Array, const_name("numpy.ndarray"));

  bool load(py::handle source, bool /*convert*/) {
    if (!py::array_t<std::remove_const_t<T>, py::array::c_style>::check_(source)) return false;
    const auto array = py::reinterpret_borrow<py::array>(source);
    if (array.ndim() != Rank || !(std::is_const_v<T> || array.writeable())) return false;
    value.data = static_cast<T*>(const_cast<void*>(array.data()));
    std::copy_n(array.shape(), Rank, value.shape.begin());
    return true;
  }
};

PYBIND11_MODULE(_kernels, module) {
  module.def("instruction_sets", wgpnn::instruction_sets);
  module.def("prefer_huge_pages", wgpnn::prefer_huge_pages);
  module.def("share_threads", wgpnn::share_threads);
  module.attr("tuned_only") = WGPNN_TUNED_ONLY;
  py::class_<wgpnn::Runtime> runtime(module, "Runtime");
  runtime.def(py::init<const std::string&, int>());
  const auto define = [&](const char* name, auto op) {
    runtime.def(name, op, py::call_guard<py::gil_scoped_release>());
  };
  wgpnn::for_each_op<float>(define);
  wgpnn::for_each_op<double>(define);
}
