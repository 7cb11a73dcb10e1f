package tailrace.flink;

import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.apache.flink.api.common.functions.RuntimeContext;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.util.FileUtils;

/** The job and its packages, which travel in the jar. A TaskManager unpacks them once for each job. */
final class Payload {
  private static final String PREFIX = "payload/";
  /** Each job has its own class loader, and so its own copy of this. */
  private static Path folder;

  private Payload() {}

  static synchronized Path folder(RuntimeContext context, Environment environment) throws Exception {
    if (folder != null) return folder;
    Path parent = Files.createDirectories(environment.getTaskManagerInfo().getTmpWorkingDirectory().toPath());
    Path target = Files.createTempDirectory(parent, "tailrace-");
    context.registerUserCodeClassLoaderReleaseHookIfAbsent(
        target.toString(), () -> FileUtils.deleteDirectoryQuietly(target.toFile()));
    try (ZipFile jar = new ZipFile(Path.of(Payload.class.getProtectionDomain().getCodeSource().getLocation().toURI()).toFile())) {
      for (ZipEntry entry : Collections.list(jar.entries())) {
        if (!entry.getName().startsWith(PREFIX)) continue;
        Path file = target.resolve(entry.getName().substring(PREFIX.length()));
        Files.createDirectories(file.getParent());
        try (InputStream content = jar.getInputStream(entry)) {
          Files.copy(content, file);
        }
        // A package may contain a program, and a jar does not keep the executable bit.
        file.toFile().setExecutable(true);
      }
    }
    return folder = target;
  }
}
