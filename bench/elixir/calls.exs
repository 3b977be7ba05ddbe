# Times calls from Elixir beside the same ones from Rust. `run` builds both, and passes the Rust program and a filter.
defmodule Calls do
  @round_ns 100_000_000
  @rounds 3

  @cases [
    add: [16],
    sum: [100],
    matmul: [8, 8],
    softmax: [4, 10],
    add_eval: [65_536],
    add_eval: [1_048_576],
    add_eval: [16_777_216],
    chain: [1_048_576],
    sum: [16_777_216],
    softmax: [1024, 1024],
    matmul: [128, 128],
    matmul: [1024, 1024],
    svd: [256, 256]
  ]

  defp call(:add, a, b), do: Strida.add(a, b)
  defp call(:add_eval, a, b), do: Strida.eval(Strida.add(a, b))
  defp call(:sum, a, _), do: Strida.sum(a)
  defp call(:softmax, a, _), do: Strida.softmax(a)
  defp call(:matmul, a, b), do: Strida.matmul(a, b)
  defp call(:svd, a, _), do: Strida.LinAlg.svd(a)

  defp call(:chain, a, b) do
    a |> Strida.mul(b) |> Strida.exp() |> Strida.add(1.0) |> Strida.tanh() |> Strida.mul(a) |> Strida.eval()
  end

  def main([program | filter]) do
    rust = Port.open({:spawn_executable, program}, [:binary, line: 80])
    IO.puts("| Case | Shape | Rust, µs | Elixir, µs | Ratio |\n|---|---|--:|--:|--:|")

    for {name, shape} <- @cases, String.contains?(to_string(name), Enum.join(filter)) do
      [a, b] = for seed <- 0..1, do: Strida.Random.uniform(Strida.Random.key(seed), shape)
      {theirs, ours} = Enum.unzip(for _ <- 1..@rounds, do: {ask(rust, name, shape), time(name, a, b, 1)})
      figures = [Enum.min(theirs), Enum.min(ours), Enum.min(ours) / Enum.min(theirs)]
      IO.puts("| #{name} | #{Enum.join(shape, " × ")} | #{Enum.map_join(figures, " | ", &Float.round(&1, 3))} |")
    end
  end

  defp ask(rust, name, shape) do
    Port.command(rust, "#{name} #{Enum.join(shape, " ")}\n")
    receive do: ({^rust, {:data, {:eol, line}}} -> String.to_float(line))
  end

  # The mean over a loop that lasts a round, in which results are also collected.
  defp time(name, a, b, count) do
    start = System.monotonic_time(:nanosecond)
    repeat(name, a, b, count)
    elapsed = System.monotonic_time(:nanosecond) - start
    if elapsed >= @round_ns, do: elapsed / count / 1000, else: time(name, a, b, count * 2)
  end

  defp repeat(_name, _a, _b, 0), do: :ok

  defp repeat(name, a, b, count) do
    call(name, a, b)
    repeat(name, a, b, count - 1)
  end
end

Calls.main(System.argv())
