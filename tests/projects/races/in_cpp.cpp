#include <mutex>
#include <pybind11/pybind11.h>

struct Meter {
    long ticks = 0;
    long tick() {
        return ++ticks; // race: Meter::tick
    }
};

struct FineMeter {
    std::mutex mutex;
    long ticks = 0;
    long tick() {
        std::lock_guard<std::mutex> held(mutex);
        return ++ticks;
    }
};

PYBIND11_MODULE(in_cpp, module, pybind11::mod_gil_not_used()) {
    pybind11::class_<Meter>(module, "Meter").def(pybind11::init<>()).def("tick", &Meter::tick);
    pybind11::class_<FineMeter>(module, "FineMeter").def(pybind11::init<>()).def("tick", &FineMeter::tick);
}
