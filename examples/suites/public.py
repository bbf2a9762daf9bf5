import benchsys

benchsys.kernelbench("../KernelBench/KernelBench", candidates="../runs/mine", size="small")
benchsys.flashinfer("../flashinfer-trace", solutions="../solutions", device="cuda")
benchsys.sol_execbench("../SOL-ExecBench/examples", device="cuda")
