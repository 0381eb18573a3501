// Paced UDP streams over a ring of routers in ns-3, for scripts/benchmark. It prints the packets delivered.
// Usage: backbone SECONDS ROUTERS HOSTS HOPS LINK_MBIT RING_MS HOST_MS STREAM_MBIT PAYLOAD_BYTES

#include <iostream>

#include "ns3/applications-module.h"
#include "ns3/core-module.h"
#include "ns3/internet-module.h"
#include "ns3/point-to-point-module.h"
#include "ns3/traffic-control-module.h"

using namespace ns3;

static const int PORT = 47701;

int main(int, char** argv) {
    const auto argument = [argv](int place) { return std::stoi(argv[place]); };
    const int seconds = argument(1), hops = argument(4), stream_mbit = argument(8), payload_bytes = argument(9);
    NodeContainer routers(argument(2)), hosts(argument(3));

    InternetStackHelper stack;
    stack.SetIpv6StackInstall(false);
    stack.InstallAll();

    PointToPointHelper link;
    link.SetDeviceAttribute("DataRate", DataRateValue(DataRate(argument(5) * 1'000'000)));
    Ipv4AddressHelper addresses("10.0.0.0", "255.255.255.0");
    const auto join = [&](Ptr<Node> one, Ptr<Node> other, int delay_ms) {
        link.SetChannelAttribute("Delay", TimeValue(MilliSeconds(delay_ms)));
        const NetDeviceContainer devices = link.Install(one, other);
        const Ipv4Address address = addresses.Assign(devices).GetAddress(0);
        addresses.NewNetwork();
        // Only the device's own drop-tail queue remains, as in laglab.
        TrafficControlHelper().Uninstall(devices);
        return address;
    };

    for (uint32_t router = 0; router < routers.GetN(); router++) {
        join(routers.Get(router), routers.Get((router + 1) % routers.GetN()), argument(6));
    }
    std::vector<Ipv4Address> address_of;
    for (uint32_t host = 0; host < hosts.GetN(); host++) {
        address_of.push_back(join(hosts.Get(host), routers.Get(host % routers.GetN()), argument(7)));
    }
    Ipv4GlobalRoutingHelper::PopulateRoutingTables();

    const ApplicationContainer sinks = UdpServerHelper(PORT).Install(hosts);
    for (uint32_t host = 0; host < hosts.GetN(); host++) {
        UdpClientHelper sender(address_of[(host + hops) % hosts.GetN()], PORT);
        sender.SetAttribute("MaxPackets", UintegerValue(UINT32_MAX));
        sender.SetAttribute("PacketSize", UintegerValue(payload_bytes));
        sender.SetAttribute("Interval", TimeValue(Seconds(payload_bytes * 8e-6 / stream_mbit)));
        sender.Install(hosts.Get(host));
    }
    Simulator::Stop(Seconds(seconds));
    Simulator::Run();

    uint64_t delivered = 0;
    for (auto sink = sinks.Begin(); sink != sinks.End(); sink++) {
        delivered += DynamicCast<UdpServer>(*sink)->GetReceived();
    }
    std::cout << delivered << "\n";
    Simulator::Destroy();
}
