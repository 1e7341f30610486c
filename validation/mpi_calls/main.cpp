// Runs cases through plain MPI_ calls on ampi::Real. It is a rank of `validate --runner`: see validation/src/batch.rs.
#include <unistd.h>

#include <fstream>
#include <list>
#include <set>

#include "transfer.hpp"

class Machine {
public:
    vector<Real> memory;
    vector<ampi::Position> marks;

    Machine(ampi::Recording& recording, const Definitions& definitions, const vector<Real>& inputs)
        : memory(inputs),
          marks{recording.position()},
          recording_(recording),
          definitions_(definitions),
          at_mark_(inputs) {}

    void run(const Json& steps) {
        for (const Json& step : steps.items) perform(step);
        ampi::resume_recording();
        // A freed send's buffer is in use until here, and a wildcard must not match a message of the next case.
        MPI_Barrier(MPI_COMM_WORLD);
        for (Transfer& transfer : transfers_) transfer.free();
        // Open MPI crashes if a communicator is freed while a collective is open on it, so none was freed before.
        for (MPI_Comm& comm : made_) MPI_Comm_free(&comm);
    }

private:
    void perform(const Json& step) {
        const Json& kind = step["do"];
        const auto from = [&](int index) { return memory[step["from"].items[index].integer()]; };
        const auto set = [&](const Real& x) { memory[step["to"].integer()] = x; };
        if (kind == "add") return set(from(0) + from(1));
        if (kind == "mul") return set(from(0) * from(1));
        if (kind == "sin") return set(sin(from(0)));
        if (kind == "copy") return set(from(0));
        if (kind == "const") return set(step["value"].number());
        if (kind == "pause") return ampi::stop_recording();
        if (kind == "resume") return ampi::resume_recording();
        if (kind == "delay") return static_cast<void>(usleep(step["microseconds"].integer()));
        if (kind == "mark") return at_mark_ = memory, marks.push_back(recording_.position());
        if (kind == "rewind") return memory = at_mark_, recording_.rewind(marks.back());
        if (kind == "start" || kind == "wait") return start_or_wait(step);
        if (kind == "cancel") return static_cast<void>(MPI_Cancel(&named_.at(step["request"].text)->request));
        if (kind == "free") {
            if (const auto found = named_.find(step["request"].text); found != named_.end()) found->second->free();
            return;
        }
        const Comm& comm = comms_.at(step["comm"].text);
        if (kind == "epoch") return epoch(step, comm.handle);
        if (!step["as"].text.empty()) return create(step, comm.handle);
        Transfer& transfer = transfers_.emplace_back(step, comm, memory);
        transfer.load();
        transfer.call(definitions_);
        step["request"].text.empty() ? transfer.store() : static_cast<void>(named_[step["request"].text] = &transfer);
    }

    void start_or_wait(const Json& step) {
        vector<Transfer*> transfers;
        vector<MPI_Request> requests;
        for (const Json& name : step["requests"].items) {
            transfers.push_back(named_.at(name.text));
            requests.push_back(transfers.back()->request);
        }
        if (step["do"] == "start") {
            for (Transfer* transfer : transfers) transfer->load(), MPI_Start(&transfer->request);
            return;
        }
        const auto fails_in_test_all = [](const Transfer* transfer) { return transfer->fails_in_test_all(); };
        const bool avoids =
            step["how"] == "test_all" && std::any_of(transfers.begin(), transfers.end(), fails_in_test_all);
        wait(avoids ? "test" : step["how"].text, static_cast<int>(requests.size()), requests.data());
        for (Transfer* transfer : transfers) transfer->complete();
    }

    // MPICH 4 reports a complete persistent collective again and again, so each request that is reported is struck out.
    static void wait(const std::string& how, int count, MPI_Request* requests) {
        if (how == "wait_all") return static_cast<void>(MPI_Waitall(count, requests, MPI_STATUSES_IGNORE));
        vector<int> which(count + 1);
        for (int done = 0, flag = 0; done < count;) {
            int reported = 0;
            if (how.empty()) MPI_Wait(&requests[done++], MPI_STATUS_IGNORE);
            if (how == "test") MPI_Test(&requests[done], &flag, MPI_STATUS_IGNORE), done += flag;
            if (how == "test_all") MPI_Testall(count, requests, &flag, MPI_STATUSES_IGNORE), done = flag * count;
            if (how == "wait_any") MPI_Waitany(count, requests, which.data(), MPI_STATUS_IGNORE), reported = 1;
            if (how == "test_any") MPI_Testany(count, requests, which.data(), &reported, MPI_STATUS_IGNORE);
            if (how == "wait_some") MPI_Waitsome(count, requests, &reported, which.data(), MPI_STATUSES_IGNORE);
            if (how == "test_some") MPI_Testsome(count, requests, &reported, which.data(), MPI_STATUSES_IGNORE);
            if (reported == MPI_UNDEFINED || (reported > 0 && which[0] == MPI_UNDEFINED)) return;
            for (int at = 0; at < reported; at++) requests[which[at]] = MPI_REQUEST_NULL;
        }
    }

    void epoch(const Json& step, MPI_Comm comm) {
        const vector<int> exposed = step["buffer"].integers();
        Real* own = nullptr;
        MPI_Win window = MPI_WIN_NULL;
        MPI_Win_allocate(static_cast<MPI_Aint>((exposed.size() + 1) * sizeof(Real)), sizeof(Real), MPI_INFO_NULL, comm,
                         &own, &window);
        for (std::size_t at = 0; at < exposed.size(); at++) own[at] = as_a_case_moves(memory[exposed[at]]);
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
        std::list<Side> sides;
        for (const Json& call : step["calls"].items) {
            Side& side = sides.emplace_back(call[call["do"] == "get" ? "receive" : "send"]);
            const int count = side.total(), rank = call["rank"].integer(), at = call["at"].integer();
            for (const int position : side.positions) {
                side.data.push_back(call["do"] == "put" ? as_a_case_moves(memory[position]) : memory[position]);
            }
            Real* data = side.data.data();
            if (call["do"] == "get") MPI_Get(data, count, AMPI_REAL, rank, at, count, AMPI_REAL, window);
            if (call["do"] == "put") MPI_Put(data, count, AMPI_REAL, rank, at, count, AMPI_REAL, window);
            if (call["do"] == "accumulate")
                MPI_Accumulate(data, count, AMPI_REAL, rank, at, count, AMPI_REAL, MPI_SUM, window);
            if (call["do"] != "get") side.positions.clear();
        }
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
        for (std::size_t at = 0; at < exposed.size(); at++) {
            const Real before = as_a_case_moves(memory[exposed[at]]);
            const auto bytes = [](const Real& x) { return std::string(reinterpret_cast<const char*>(&x), sizeof x); };
            if (bytes(before) == bytes(own[at])) continue;
            memory[exposed[at]] = as_a_case_moves(own[at]);
        }
        for (const Side& side : sides) {
            for (int at = 0; at < side.total(); at++) memory[side.positions[at]] = as_a_case_moves(side.data[at]);
        }
        MPI_Win_free(&window);
    }

    void create(const Json& step, MPI_Comm parent) {
        const Json& kind = step["do"];
        Comm made = kind == "duplicate" ? comms_.at(step["comm"].text) : Comm();
        const vector<int> dims = step["dims"].integers(), sources = step["sources"].integers(),
                          targets = step["destinations"].integers();
        const auto size = [](const vector<int>& list) { return static_cast<int>(list.size()); };
        const int color = step["color"] == "null" ? MPI_UNDEFINED : step["color"].integer();
        MPI_Comm* handle = &made.handle;
        if (kind == "duplicate") MPI_Comm_dup(parent, handle);
        if (kind == "split") MPI_Comm_split(parent, color, step["key"].integer(), handle);
        if (kind == "merge") MPI_Intercomm_merge(parent, step["high"] == "true" ? 1 : 0, handle);
        if (kind == "intercommunicator")
            MPI_Intercomm_create(parent, 0, leaders_, step["remote_leader"].integer(), 0, handle);
        if (kind == "cartesian")
            MPI_Cart_create(parent, size(dims), dims.data(), step["periodic"].integers().data(), 0, handle);
        if (kind == "graph") {
            MPI_Dist_graph_create_adjacent(parent, size(sources), sources.data(), MPI_UNWEIGHTED, size(targets),
                                           targets.data(), MPI_UNWEIGHTED, MPI_INFO_NULL, 0, handle);
        }
        if (made.handle == MPI_COMM_NULL) return;
        for (const int rank : sources) made.sources.emplace_back(rank, 0);
        for (const int rank : targets) made.destinations.emplace_back(rank, 0);
        for (int lane = 0, below = 0, above = 0; lane < 2 * size(dims); lane++) {
            MPI_Cart_shift(made.handle, lane / 2, 1, &below, &above);
            made.destinations.emplace_back(lane % 2 == 0 ? below : above, lane);
            made.sources.emplace_back(lane % 2 == 0 ? below : above, lane ^ 1);
        }
        if (kind == "cartesian" || kind == "graph") find_repeats(made);
        made_.push_back(made.handle), comms_[step["as"].text] = made;
    }

    static void find_repeats(Comm& comm) {
        int own = 0;
        MPI_Comm_rank(comm.handle, &own);
        for (const auto* neighbors : {&comm.sources, &comm.destinations}) {
            std::set<int> seen{own};
            for (const auto& [rank, lane] : *neighbors)
                comm.repeats_neighbors |= rank >= 0 && !seen.insert(rank).second;
        }
        MPI_Allreduce(MPI_IN_PLACE, &comm.repeats_neighbors, 1, MPI_CXX_BOOL, MPI_LOR, comm.handle);
    }

    MPI_Comm duplicate_world() {
        MPI_Comm_dup(MPI_COMM_WORLD, &made_.emplace_back());
        return made_.back();
    }

    ampi::Recording& recording_;
    const Definitions& definitions_;
    vector<Real> at_mark_;
    vector<MPI_Comm> made_;
    // On the world, a case's wildcard could match the messages that make an intercommunicator.
    MPI_Comm leaders_ = duplicate_world();
    std::map<std::string, Comm> comms_{{"", Comm{MPI_COMM_WORLD}}};
    std::list<Transfer> transfers_;
    std::map<std::string, Transfer*> named_;
};

// Names the first number that differs from this rank's row of the table, or gives nothing.
std::string compare(const std::string& what, const vector<double>& found, const Json& table, int rank) {
    double scale = 1;
    for (const Json& row : table.items) {
        for (const Json& entry : row.items) scale = std::max(scale, std::abs(entry.number()));
    }
    for (std::size_t at = 0; at < found.size(); at++) {
        const Json& expected = table.items[rank].items[at];
        if (std::abs(found[at] - expected.number()) <= 1e-10 * scale) continue;
        return what + "[" + std::to_string(at) + "] is " + std::to_string(found[at]) + ", but should be " +
               expected.text + ". ";
    }
    return "";
}

std::string check(const Json& test, const Definitions& definitions, int rank) {
    ampi::Recording recording(MPI_COMM_WORLD);
    const ampi::Position start = recording.position();
    vector<Real> inputs;
    vector<double> seeds, values;
    for (const Json& entry : test["memory"].items[rank].items) {
        Real& x = inputs.emplace_back(entry.number());
        static_cast<int>(inputs.size()) <= test["replicated"].integer() ? recording.replicated_input(x)
                                                                        : recording.input(x);
    }
    Machine machine(recording, definitions, inputs);
    machine.run(test["steps"].items[rank]);
    for (const Json& seed : test["seeds"].items[rank].items) seeds.push_back(seed.number());
    for (const Real& x : machine.memory) values.push_back(ampi::value(x));
    recording.seed(machine.memory, seeds);
    recording.sweep();
    const std::string faults = compare("values", values, test["values"], rank) +
                               compare("gradient", recording.adjoints(inputs), test["gradient"], rank);

    recording.clear_adjoints();
    recording.seed(machine.memory, seeds);
    vector<ampi::Position>& marks = machine.marks;
    marks.insert(marks.begin(), start), marks.push_back(recording.position());
    for (std::size_t end = marks.size() - 1; end > 0; end--) recording.sweep_between(marks[end - 1], marks[end]);
    return faults + compare("gradient by ranges", recording.adjoints(inputs), test["gradient"], rank);
}

// On MPICH the persistent requests are not freed, which the address sanitizer would count as a failure.
extern "C" const char* __asan_default_options() { return "detect_leaks=0"; }

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    vector<char> room(1 << 22);
    MPI_Buffer_attach(room.data(), static_cast<int>(room.size()));
    Definitions definitions;
    const std::string folder = argv[argc - 1];
    std::ifstream cases(folder + "/cases.jsonl");
    std::ofstream verdicts(folder + "/verdicts.jsonl", std::ios::app);
    for (std::string line; std::getline(cases, line); MPI_Barrier(MPI_COMM_WORLD)) {
        const char* at = line.c_str();
        const std::string faults = check(Json::parse(at), definitions, rank);
        verdicts << (faults.empty() ? R"({"Ok":null})"
                                    : R"({"Err":"rank )" + std::to_string(rank) + ": " + faults + "\"}")
                 << std::endl;
    }
    definitions.free();
    MPI_Finalize();
}
