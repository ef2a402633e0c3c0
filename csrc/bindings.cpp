// The module wgpnn_fast._kernels. It takes NumPy views of torch's tensors, so it needs no libtorch.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "ops/candidates.h"
#include "ops/head.h"
#include "ops/product.h"
#include "ops/ragged.h"
#include "ops/sparse_uce.h"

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

namespace wgpnn {

template <class T>
void define_ops(py::class_<Runtime>& runtime) {
  const py::call_guard<py::gil_scoped_release> without_gil;
  runtime.def("gp_forward", gp_forward<T>, without_gil)
      .def("gp_backward", gp_backward<T>, without_gil)
      .def("uce_forward", uce_forward<T>, without_gil)
      .def("uce_backward", uce_backward<T>, without_gil)
      .def("head_posterior", head_posterior<T>, without_gil)
      .def("head_statistics", head_statistics<T>, without_gil)
      .def("head_gradient", head_gradient<T>, without_gil)
      .def("product_forward", product_forward<T>, without_gil)
      .def("product_backward", product_backward<T>, without_gil)
      .def("sparse_uce", sparse_uce<T>, without_gil)
      .def("gather_rows", gather_rows<T>, without_gil)
      .def("scatter_rows", scatter_rows<T>, without_gil)
      .def("dot_rows", dot_rows<T>, without_gil)
      .def("candidates_forward", candidates_forward<T>, without_gil)
      .def("candidates_backward", candidates_backward<T>, without_gil);
}

}  // namespace wgpnn

PYBIND11_MODULE(_kernels, module) {
  module.def("instruction_sets", wgpnn::instruction_sets);
  module.def("prefer_huge_pages", wgpnn::prefer_huge_pages);
  py::class_<wgpnn::Runtime> runtime(module, "Runtime");
  runtime.def(py::init<const std::string&, int>());
  wgpnn::define_ops<float>(runtime);
  wgpnn::define_ops<double>(runtime);
}
