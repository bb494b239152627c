#include <pybind11/pybind11.h>

#include <vector>

struct Row {
    std::vector<int> cells;
    explicit Row(unsigned char size) : cells(size) {}
    int unchecked(unsigned char index) const { return cells.data()[index]; }
    int checked(unsigned char index) const { return cells.at(index); }
    size_t size() const { return cells.size(); }
};

PYBIND11_MODULE(in_cpp, module) {
    pybind11::class_<Row>(module, "Row")
        .def(pybind11::init<unsigned char>())
        .def("unchecked", &Row::unchecked)
        .def("checked", &Row::checked)
        .def_property_readonly("size", &Row::size);
}
