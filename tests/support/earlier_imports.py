"""Files as they grow from night to night. formats/earlier_imports.sql has the first four.

That store was filled by 13e0f8a, which knew no qualifiers, and is never edited.
"""

import json


def google(night, executable, name, microseconds):
    date = f"2025-03-{night:02}T02:00:00+00:00"
    context = {"date": date, "executable": executable, "num_cpus": 4, "commit": f"n{night}"}
    row = {"name": name, "real_time": microseconds + night / 100, "time_unit": "us"}
    return json.dumps({"context": context, "benchmarks": [row]})


def pytest_benchmark(night, python):
    info = {"node": f"ci-{night}", "python_version": python, "python_implementation": "CPython"}
    benchmarks = [{"name": "test_load", "stats": {"median": 1 + night / 100}}]
    about = {"datetime": f"2025-03-{night:02}T03:00:00", "commit_info": {"id": f"n{night}"}}
    return json.dumps({"machine_info": info, "benchmarks": benchmarks} | about)


def tables(nights):
    def table(header, row):
        rows = (f"2025-03-{n:02},{row.format(n=n)}" for n in range(1, nights + 1))
        return "\n".join([f"date,{header}", *rows, ""])

    return {
        "plain.csv": table("job,seconds", "plain,1.{n}"),
        "train.csv": table("model,batch_size,img/s", "resnet,32,90{n}.5"),
        "fused.csv": table("metric_name,metric_unit,value", "speed,ms,2.{n}"),
        "labelled.csv": table("flavour,seconds", "run-{n},3.{n}"),
    }


def first_nights():
    files = tables(4)
    for night in range(1, 5):
        files[f"sort{night}.json"] = google(night, "./sort_bench", "BM_Sort", 10)
        files[f"json{night}.json"] = google(night, "./json_bench", "BM_Parse", 10)
        files[f"xml{night}.json"] = google(night, "./xml_bench", "BM_Parse", 80)
        files[f"py{night}.json"] = pytest_benchmark(night, "3.12.1")
    return files
