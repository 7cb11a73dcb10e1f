package tailrace.flink;

import java.io.File;
import java.io.OutputStream;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.util.FileUtils;

/**
 * Runs a Flink on loopback with the given number of slots, and prints its address. When standard input ends, it stops
 * and removes its temporary folder.
 */
public final class LocalFlink {
  private static final String LOOPBACK = "127.0.0.1";

  private LocalFlink() {}

  public static void main(String[] args) throws Exception {
    File temp = new File(System.getProperty("java.io.tmpdir"));
    Configuration settings = new Configuration();
    for (String key :
        new String[] {
          "jobmanager.bind-host", "jobmanager.rpc.address", "taskmanager.bind-host", "taskmanager.host", "rest.address", "rest.bind-address"
        }) settings.setString(key, LOOPBACK);
    settings.setString("rest.bind-port", "0");
    settings.setString("rest.server.max-content-length", String.valueOf(Integer.MAX_VALUE));
    settings.setString("execution.checkpointing.dir", new File(temp, "checkpoints").toURI().toString());
    // Flink caches its REST answers for this long, and the command follows the job through them.
    settings.setString("web.refresh-interval", "250");
    MiniClusterConfiguration cluster =
        new MiniClusterConfiguration.Builder()
            .setConfiguration(settings)
            .setCommonBindAddress(LOOPBACK)
            .setNumSlotsPerTaskManager(Integer.parseInt(args[0]))
            .build();
    try (MiniCluster flink = new MiniCluster(cluster)) {
      flink.start();
      System.out.println(flink.getRestAddress().get());
      System.in.transferTo(OutputStream.nullOutputStream());
    }
    FileUtils.deleteDirectoryQuietly(temp);
    System.exit(0);
  }
}
