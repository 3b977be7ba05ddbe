defmodule Strida.SchedulingTest do
  # Nothing here is timed. These tests change settings of the whole VM, so they run alone.
  use Strida.Case

  @dirty [dirty_cpu: {Strida.Native, :run_dirty_cpu, 2}, dirty_io: {Strida.Native, :run_dirty_io, 2}]

  setup_all do
    # The first new tensor looks for the default device, on a dirty scheduler.
    Strida.zeros([])
    :ok
  end

  defp scheduler(function) do
    for {_, native} <- @dirty, do: :erlang.trace_pattern(native, true, [:call_count])
    function.()
    used = for {name, native} <- @dirty, :erlang.trace_info(native, :call_count) != {:call_count, 0}, do: name
    for {_, native} <- @dirty, do: :erlang.trace_pattern(native, false, [:call_count])
    List.first(used, :normal)
  end

  test "small calls, views and recording stay on the caller's scheduler" do
    {small, large} = {Strida.eye(8), Strida.ones([1000, 1000])}

    functions = [
      fn -> small |> Strida.matmul(small) |> Strida.exp() |> Strida.softmax() |> Strida.sum() |> to_list() end,
      fn -> Strida.LinAlg.svd(Strida.rand([4, 4])) end,
      fn -> large |> Strida.reshape([-1, 10]) |> Strida.transpose() |> Strida.slice(0..1) end,
      fn -> large |> Strida.mul(2) |> Strida.tanh() |> Strida.add(large) |> Strida.cast(:f16) end,
      fn -> Strida.to_binary(large) end
    ]

    assert Enum.map(functions, &scheduler/1) == List.duplicate(:normal, length(functions))
  end

  test "long calls go to a dirty scheduler, however small their operands or results" do
    {column, large} = {Strida.ones([3000, 1]), Strida.ones([1000, 1000])}
    {pending, list} = {fn -> Strida.exp(large) end, Enum.to_list(1..100_000)}
    <<_::3, shifted::binary-size(2_000_000), _::bits>> = :binary.copy(<<1>>, 2_000_001)

    functions = [
      fn -> Strida.sum(large) end,
      fn -> Strida.matmul(column, Strida.transpose(column)) end,
      fn -> Strida.matmul(column[[.., 0..-2//1]], Strida.zeros([0, 3000])) end,
      fn -> Strida.LinAlg.qr(column, :full) end,
      fn -> Strida.FFT.fft(column[0], 0, lengths: 1_000_000) end,
      fn -> Strida.pad(column[0], [{0, 1_000_000}]) end,
      fn -> Strida.tile(column, [1, 1000]) end,
      fn -> Strida.to_number(pending.()[[0, 0]]) end,
      fn -> Strida.add(pending.()[[0, 0..3]], 1) end,
      fn -> Strida.eval(pending.()) end,
      fn -> Strida.to_binary(pending.()) end,
      fn -> Enum.reduce(1..100, large, &Strida.add/2) end,
      fn -> Strida.LinAlg.eig(Strida.ones([2000, 1, 1])) end,
      fn -> assert_refused(:argument, fn -> Strida.from_binary(shifted, :unknown, [1]) end) end,
      fn -> tensor(list) end,
      fn -> to_list(large[0..99]) end
    ]

    assert Enum.map(functions, &scheduler/1) == List.duplicate(:dirty_cpu, length(functions))
  end

  test "files and GPUs are waited for on a dirty scheduler" do
    x = Strida.to_gpu(tensor([1.0]))
    assert scheduler(fn -> Strida.load("missing.npy") end) == :dirty_io
    assert scheduler(fn -> Strida.add(x, 1) end) == :dirty_io
    assert scheduler(fn -> to_list(x) end) == :dirty_io
  end

  test "a core is left to the VM, unless a number of threads is given" do
    threads = fn given ->
      arguments = ["-pa", Application.app_dir(:strida, "ebin"), "-e", "IO.write(Strida.threads())"]
      {count, 0} = System.cmd("elixir", arguments, env: [{"STRIDA_NUM_THREADS", given}, {"OMP_NUM_THREADS", nil}])
      String.to_integer(count)
    end

    assert threads.(nil) in 1..max(System.schedulers() - 1, 1)
    assert threads.("3") == 3
  end

  test "the module can be purged while the pool's threads live, and then loaded again" do
    code = """
    sum = fn -> Strida.ones([1000, 1000]) |> Strida.exp() |> Strida.greater(2) |> Strida.sum() |> Strida.to_number() end
    first = Task.await(Task.async(sum), :infinity)
    true = :code.delete(Strida.Native)
    :code.purge(Strida.Native)
    IO.write("\#{first} \#{sum.()}")
    """

    arguments = ["-pa", Application.app_dir(:strida, "ebin"), "-e", code]
    assert System.cmd("elixir", arguments, env: [{"STRIDA_NUM_THREADS", "3"}]) == {"1000000 1000000", 0}
  end

  test "other processes run during a long matmul" do
    online = :erlang.system_flag(:schedulers_online, 1)
    on_exit(fn -> :erlang.system_flag(:schedulers_online, online) end)
    {x, finished} = {Strida.ones([1000, 1000]), :counters.new(1, [])}
    {:ok, agent} = Agent.start_link(fn -> :awake end)
    multiply = fn _ -> Strida.matmul(x, x) && :counters.add(finished, 1, 1) end
    worker = start_supervised!({Task, fn -> Enum.each(Stream.cycle([:again]), multiply) end})

    # The one scheduler is running this process, so a worker that is running too is elsewhere. If products held the
    # scheduler, that would never be seen, and the test would run out of time.
    product_in_progress = fn ->
      :erlang.yield()
      Process.info(worker, :status) == {:status, :running} && :counters.get(finished, 1)
    end

    answered_within_one_product = fn ->
      product = product_in_progress.()
      product && Enum.all?(1..100, fn _ -> Agent.get(agent, & &1) == :awake end) && product_in_progress.() == product
    end

    assert Enum.any?(Stream.repeatedly(answered_within_one_product))
  end
end
