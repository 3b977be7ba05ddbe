defmodule Mix.Tasks.Compile.StridaNative do
  @moduledoc false
  # Builds the native library with cargo, or takes the one that STRIDA_NIF names, and puts it in the application's priv.

  use Mix.Task.Compiler

  @workspace Path.expand("..", __DIR__)

  @impl true
  def run(_arguments) do
    built = System.get_env("STRIDA_NIF") || build()
    extension = if match?({:win32, _}, :os.type()), do: "dll", else: "so"
    installed = Path.join(Mix.Project.app_path(), "priv/strida.#{extension}")

    if File.read(installed) == {:ok, File.read!(built)} do
      {:noop, []}
    else
      # A running VM may have the old file mapped, so it is replaced and never written over.
      File.mkdir_p!(Path.dirname(installed))
      File.cp!(built, installed <> ".new")
      File.rename!(installed <> ".new", installed)
      {:ok, []}
    end
  end

  defp build do
    cargo = System.find_executable("cargo") || Mix.raise("Strida is built with cargo, which is not on the PATH")
    target = Path.expand(System.get_env("CARGO_TARGET_DIR", "target"), @workspace)
    features = Enum.join(Application.get_env(:strida, :features, [:gpu]), ",")
    arguments = ~w(build --release --locked --package strida-elixir) ++ ["--features", features, "--target-dir", target]
    options = [:binary, :exit_status, :stderr_to_stdout, args: arguments, cd: @workspace, line: 4096]
    relay(Port.open({:spawn_executable, cargo}, options))
    Path.join([target, "release", library_name()])
  end

  # Shows cargo's progress, and so nothing if it has nothing to do.
  defp relay(port) do
    receive do
      {^port, {:data, {_, line}}} ->
        if not (line =~ "Finished"), do: Mix.shell().info(line)
        relay(port)

      {^port, {:exit_status, 0}} ->
        :ok

      {^port, {:exit_status, status}} ->
        Mix.raise("cargo could not build Strida's native library, and exited with status #{status}")
    end
  end

  defp library_name do
    case :os.type() do
      {:win32, _} -> "strida_elixir.dll"
      {:unix, :darwin} -> "libstrida_elixir.dylib"
      {:unix, _} -> "libstrida_elixir.so"
    end
  end
end

defmodule Strida.MixProject do
  use Mix.Project

  def project do
    [
      app: :strida,
      version: "0.1.0",
      description: "A tensor runtime in which plain, eager array code is fused, vectorised and threaded",
      elixir: "~> 1.17",
      compilers: [:strida_native | Mix.compilers()],
      elixirc_paths: if(Mix.env() == :test, do: ["lib", "test/support"], else: ["lib"]),
      deps: []
    ]
  end

  def application, do: []
end
