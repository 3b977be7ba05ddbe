defmodule Strida.MemoryTest do
  # These tests count all the tensors in the VM, so they run alone.
  use Strida.Case

  @elements 1024 * 1024
  @bytes 4 * @elements

  # The most tensors of `@elements` that were held between any two of many steps.
  defp most_held(step) do
    before = Strida.Native.held_bytes()

    {_, most} =
      Enum.reduce(1..150, {Strida.ones([@elements]), 0}, fn _, {x, most} ->
        {step.(x), max(most, Strida.Native.held_bytes() - before)}
      end)

    most / @bytes
  end

  defp steps do
    [
      fn x -> x |> Strida.add(1) |> Strida.eval() end,
      fn x -> x |> Strida.cumulative_max() |> Strida.reshape([-1]) end,
      fn x -> Strida.add(x, Strida.ones([@elements])) end,
      fn _ -> Strida.from_binary(:binary.copy(<<0::4096*8>>, 1024), :f32, [@elements]) end,
      fn x -> Strida.to_binary(Strida.flip(x, 0)) && x end
    ]
  end

  test "a loop of large operations keeps memory flat" do
    # A heap with this much room would never be collected for its own sake.
    Process.flag(:min_heap_size, 10_000)
    for step <- steps(), do: assert(most_held(step) <= 16, inspect(step))
  end

  test "also in a process whose heap is too large to sweep each time" do
    ballast = Enum.to_list(1..1_000_000)
    for step <- steps(), do: assert(most_held(step) <= 40, inspect(step))
    assert length(ballast) == 1_000_000
  end

  test "small tensors do not pile up" do
    Process.flag(:min_heap_size, 4_000_000)
    Process.flag(:min_bin_vheap_size, 100_000_000)
    Strida.Memory.collect()
    {x, before} = {Strida.ones([1000]), Strida.memory().live}
    Strida.release_memory()
    Enum.each(1..20_000, fn _ -> Strida.add(x, 1) end)
    assert (Strida.memory().peak - before) in 4000..(4 * @bytes)
  end

  test "the binary of a small slice does not keep the whole tensor" do
    x = Strida.arange(0, @elements, 1, :i32)
    slice = x[100..199]
    binary = Strida.to_binary(slice)
    Strida.Memory.collect()
    before = Strida.memory().live
    Enum.each([x, slice], &Strida.free/1)
    assert Strida.memory().live <= before - @bytes
    assert binary == for(i <- 100..199, into: <<>>, do: <<i::32-native>>)
  end

  test "a process with a long mailbox is collected seldom, but still collected" do
    {x, collect} = {Strida.ones([@elements]), {Strida.Memory, :collect, 0}}
    for i <- 1..100_000, do: send(self(), i)
    :erlang.trace_pattern(collect, true, [:call_count])
    on_exit(fn -> :erlang.trace_pattern(collect, false, [:call_count]) end)
    Enum.each(1..40, fn _ -> Strida.sum(Strida.add(x, 1)) end)
    assert {:call_count, count} = :erlang.trace_info(collect, :call_count)
    assert count in 1..4
  end

  test "a chain of operations stores none of its steps" do
    x = Strida.ones([@elements])
    Strida.Memory.collect()
    Strida.release_memory()
    before = Strida.memory().live
    x |> Strida.exp() |> Strida.sin() |> Strida.tanh() |> Strida.add(x) |> Strida.eval()
    assert Strida.memory().peak - before < 2 * @bytes
  end

  test "free releases memory at once, unless a view needs it" do
    x = Strida.ones([@elements])
    view = x[0..1]
    Strida.Memory.collect()
    before = Strida.memory().live
    assert Strida.free(x) == :ok
    assert to_list(view) == [1.0, 1.0]
    Strida.free(view)
    assert Strida.memory().live <= before - @bytes
  end

  test "a freed tensor is an error everywhere, and may be freed again" do
    x = tensor([[1.0]])
    Task.await(Task.async(fn -> Strida.free(x) end))

    for function <- [&Strida.exp/1, &Strida.add(1, &1), &Strida.concat([&1]), &to_list/1, &Strida.to_binary/1, & &1[0]] do
      assert assert_refused(:freed, fn -> function.(x) end) =~ "the tensor has been freed"
    end

    assert_refused(:freed, fn -> Strida.dropout(x, 0.5, false) end)
    assert_refused(:freed, fn -> Strida.to_cpu(x) end)
    assert {:error, %{kind: :freed}} = Strida.LinAlg.inv(x)
    assert inspect(x) == "#Strida.Tensor<f32[1, 1] freed>"
    assert Strida.free(x) == :ok
  end

  test "a call that races with free gives its result or an error" do
    for _ <- 1..20 do
      x = Strida.add(Strida.ones([300, 300]), 1)
      product = fn -> x |> Strida.matmul(x) |> Strida.mean() |> Strida.to_number() end
      tasks = for _ <- 1..4, do: Task.async(fn -> Strida.attempt(product) end)
      :erlang.yield()
      Strida.free(x)

      for result <- Task.await_many(tasks),
          do: assert(result == {:ok, 1200.0} or match?({:error, %{kind: :freed}}, result))
    end
  end
end
