defmodule Strida.Memory do
  @moduledoc false
  # To the garbage collector a tensor is a few words, whatever it holds, so a loop could fill the machine between two
  # collections. Each process therefore counts the bytes of the tensors that it makes, and collects on that account.

  alias Strida.Native

  # How many new bytes bring a collection. Fewer would spend more time collecting; more would cycle through memory
  # that is no longer in cache.
  @step 4 * 1024 * 1024
  # Every collection walks the mailbox, so each message in it puts the next one off by this many bytes, which take
  # about as long to fill. More would keep more garbage.
  @step_per_message 512
  # The longest mailbox with which a collection costs less than the long expression that it may speed up.
  @short_mailbox 1000
  # A heap of up to this many words is swept whole each time, in a few microseconds.
  @small_heap 16 * 1024
  # A larger one is swept whole only when tensors have grown by half, and by this much, since it last was.
  @slack 32 * 1024 * 1024

  @debt :strida_new_bytes
  @baseline :strida_held_bytes

  @spec charge(non_neg_integer) :: :ok
  def charge(bytes) do
    debt = Process.get(@debt, 0) + bytes
    if debt < @step or debt < @step + messages() * @step_per_message, do: remember(@debt, debt), else: collect()
  end

  @spec collect_if_cheap() :: :ok
  def collect_if_cheap, do: if(messages() <= @short_mailbox, do: collect(), else: :ok)

  @spec collect() :: :ok
  def collect do
    remember(@debt, 0)

    case Process.info(self(), :total_heap_size) do
      {_, words} when words <= @small_heap -> sweep(:major)
      _ -> collect_by_generation()
    end
  end

  defp messages, do: elem(Process.info(self(), :message_queue_len), 1)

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
