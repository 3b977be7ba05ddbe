defmodule Strida.Memory do
  @moduledoc false
  # To the garbage collector a tensor is a few words, whatever it holds, so a loop could fill the machine between two
  # collections. Each process therefore counts the bytes of the tensors that it makes, and collects on that account.

  alias Strida.Native

  # How many new bytes bring a collection. Fewer would spend more time collecting; more would cycle through memory
  # that is no longer in cache.
  @step 4 * 1024 * 1024
  # A heap of up to this many words is swept whole each time, in a few microseconds.
  @small_heap 16 * 1024
  # A larger one is swept whole only when tensors have grown by half, and by this much, since it last was.
  @slack 32 * 1024 * 1024

  @debt :strida_new_bytes
  @baseline :strida_held_bytes

  @spec charge(non_neg_integer) :: :ok
  def charge(bytes) do
    case Process.get(@debt, 0) + bytes do
      debt when debt < @step -> remember(@debt, debt)
      _ -> collect()
    end
  end

  @spec collect() :: :ok
  def collect do
    remember(@debt, 0)

    case Process.info(self(), :total_heap_size) do
      {_, words} when words <= @small_heap -> sweep(:major)
      _ -> collect_by_generation()
    end
  end

  defp collect_by_generation do
    sweep(:minor)
    {held, baseline} = {Native.held_bytes(), Process.get(@baseline, 0)}

    if held > baseline + div(baseline, 2) + @slack do
      sweep(:major)
      remember(@baseline, Native.held_bytes())
    else
      remember(@baseline, min(held, baseline))
    end
  end

  defp sweep(type) do
    :erlang.garbage_collect(self(), type: type)
    # The scheduler destroys resources between processes.
    :erlang.yield()
    :ok
  end

  defp remember(key, bytes) do
    Process.put(key, bytes)
    :ok
  end
end
