import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;

/** An ordinary server, with no shutdown hook. */
public class App {
  public static void main(String[] arguments) throws Exception {
    byte[] body = "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\n\r\n".repeat(3).getBytes();
    HttpServer server = HttpServer.create(new InetSocketAddress(Integer.parseInt(System.getenv("PORT"))), 0);
    server.createContext("/", exchange -> {
      exchange.sendResponseHeaders(200, body.length);
      exchange.getResponseBody().write(body);
      exchange.close();
    });
    server.start();
  }
}
