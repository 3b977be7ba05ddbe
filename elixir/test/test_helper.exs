# Nx is no dependency. Its tests run if STRIDA_TEST_NX names a folder with that application, compiled.
if folder = System.get_env("STRIDA_TEST_NX") do
  Code.append_path(folder)
  :ok = Application.load(:nx)
  ExUnit.start(exclude: [:without_nx])
else
  ExUnit.start(exclude: [:nx])
end
