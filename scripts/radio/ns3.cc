// Saturated 802.11b senders and one receiver in ns-3, for scripts/evaluate-radio.
// Usage: ns3 SECONDS SEED hidden|heard MBIT...   It prints each sender's Mbit/s.

#include <iostream>

#include "ns3/core-module.h"
#include "ns3/mobility-module.h"
#include "ns3/network-module.h"
#include "ns3/propagation-module.h"
#include "ns3/wifi-module.h"

using namespace ns3;

static const int PACKET_BYTES = 1500;
static const double WARM_UP_S = 1;
static std::map<Address, long> received;

static void offer(Ptr<NetDevice> from, Address to) {
    from->Send(Create<Packet>(PACKET_BYTES), to, 0x88b5);
    Simulator::Schedule(MilliSeconds(1), &offer, from, to);
}

static bool count(Ptr<NetDevice>, Ptr<const Packet>, uint16_t, const Address& from) {
    received[from] += Simulator::Now() >= Seconds(WARM_UP_S);
    return true;
}

int main(int argc, char** argv) {
    const double seconds = std::stod(argv[1]);
    const bool hidden = std::string(argv[3]) == "hidden";
    const int senders = argc - 4;
    RngSeedManager::SetRun(std::stoi(argv[2]));
    Config::SetDefault("ns3::WifiMacQueue::MaxSize", QueueSizeValue(QueueSize("50p")));
    Config::SetDefault("ns3::WifiMacQueue::MaxDelay", TimeValue(Seconds(seconds)));

    NodeContainer nodes(senders + 1);
    MobilityHelper().Install(nodes);
    auto loss = CreateObject<MatrixPropagationLossModel>();
    loss->SetDefaultLoss(hidden ? 200 : 60);
    for (int sender = 0; sender < senders; sender++) {
        loss->SetLoss(nodes.Get(sender)->GetObject<MobilityModel>(), nodes.Get(senders)->GetObject<MobilityModel>(), 60);
    }

    auto channel = CreateObject<YansWifiChannel>();
    channel->SetPropagationLossModel(loss);
    channel->SetPropagationDelayModel(CreateObject<ConstantSpeedPropagationDelayModel>());
    YansWifiPhyHelper phy;
    phy.SetChannel(channel);
    WifiMacHelper mac;
    mac.SetType("ns3::AdhocWifiMac");

    std::vector<Ptr<WifiNetDevice>> devices;
    for (int node = 0; node <= senders; node++) {
        WifiHelper wifi;
        wifi.SetStandard(WIFI_STANDARD_80211b);
        const std::string mbit = node < senders ? argv[4 + node] : "11";
        wifi.SetRemoteStationManager("ns3::ConstantRateWifiManager", "DataMode", StringValue("DsssRate" + mbit + "Mbps"));
        devices.push_back(DynamicCast<WifiNetDevice>(wifi.Install(phy, mac, nodes.Get(node)).Get(0)));
    }

    devices.back()->SetReceiveCallback(MakeCallback(&count));
    for (int sender = 0; sender < senders; sender++) {
        Simulator::Schedule(MicroSeconds(137 * sender), &offer, devices[sender], devices.back()->GetAddress());
    }
    Simulator::Stop(Seconds(seconds));
    Simulator::Run();

    for (int sender = 0; sender < senders; sender++) {
        std::cout << received[devices[sender]->GetAddress()] * PACKET_BYTES * 8e-6 / (seconds - WARM_UP_S) << "\n";
    }
    Simulator::Destroy();
}
